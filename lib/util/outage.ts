/** An outside service kept failing, or did not answer. Nothing is wrong with the pipeline or the settings. */
export class Outage extends Error {}

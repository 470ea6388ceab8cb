/** An external service kept failing, or did not respond. Nothing is wrong with the pipeline or the settings. */
export class Outage extends Error {}

// Explains an error that the sandbox caused, and that production would not have.
import { shortName } from '../../sql/names.js';
import { NOT_COPIED } from './copy/apply-steps.js';
import type { Copier } from './copy/copier.js';
import type { Environment } from './copy/environment.js';
import type { ServerSetup } from './set-up-server.js';

const MISSING_NAME =
  /\b(?:relation|type|collation|function|procedure|language|view|extension|table) "?([^"(\n]+)["(].*(?:does not exist|has not been populated|is not available)|is not present in table "(.+)"|create extension "(.+)"/;
const NEEDS_SUPERUSER =
  /must be (?:a )?superuser|permission denied (?:for (?:function|language)|to )|must have (?:privileges of|admin)|must be a member of/;
/** The sandbox has one role that owns everything, and no other sessions. */
const NOT_REPRODUCIBLE =
  /permission denied|must be owner|row-level security|deadlock detected|lock timeout|statement timeout|could not (?:obtain lock|serialize)|tuple concurrently/;

export class Limits {
  constructor(
    private readonly copier: Copier,
    private readonly production: Environment,
    private readonly setup: ServerSetup,
  ) {}

  /** As a sentence that starts in lower case. */
  explain(error: string, depth = 0): string | undefined {
    const name = findName(error);
    const [object, reason] =
      [...this.copier.missing].find(([each]) => [each.name, shortName(each)].includes(name)) ?? [];
    if (object && reason) {
      const cause =
        (depth < 10 && findName(reason) !== name && this.explain(reason, depth + 1)) || `${reason}.`;
      return `${shortName(object)} was not copied to the sandbox: ${cause}`;
    }
    const extension = this.findExtension(name);
    if (extension) return `${extension}.`;
    const unnamed = this.copier.findUnused(name);
    if (unnamed)
      return `${shortName(unnamed)} was not copied to the sandbox, because no statement names it: its name is computed when the SQL runs.`;
    const refusal = error.split('\n').find((line) => NEEDS_SUPERUSER.test(line));
    return refusal && `the project's SQL runs as no superuser in the sandbox (${refusal.trim()}).`;
  }

  differences(error: string): string[] {
    const { uncopied } = this.production;
    return [
      ...(NOT_REPRODUCIBLE.test(error)
        ? [
            "The sandbox has neither production's privileges nor its other sessions and timeouts, so it cannot show this error.",
          ]
        : []),
      ...(uncopied.length > 0
        ? [`The sandbox does not have production's own ${uncopied.join(' or ')}.`]
        : []),
    ];
  }

  private findExtension(name: string): string | undefined {
    const bare = (text: string) => text.replace(/^.*\.|"|\[\]/g, '');
    const holder = this.production.extensions.find(
      (extension) =>
        this.setup.missingExtensions.has(extension.name) &&
        [extension.name, ...extension.members].some((each) => bare(each) === bare(name)),
    );
    return holder && this.setup.missingExtensions.get(holder.name);
  }
}

function findName(error: string): string {
  return (NOT_COPIED.exec(error) ?? MISSING_NAME.exec(error))?.slice(1).find(Boolean)?.trim() ?? '';
}

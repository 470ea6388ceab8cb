import { posix } from 'node:path';
import { parse } from 'yaml';
import { z } from 'zod';
import { clip } from '../../../lib/util/text.js';
import { faultName } from '../../pipelines/pipeline.js';
import { describeCommit, listRecentCommits } from '../../proof/breaking-commit.js';
import { parseTags } from '../../sql/jinja-tags.js';
import type { FailureContext } from '../playbooks/playbook.js';
import type { CauseCheck } from './cause.js';
import { failsOnAnyData } from './last-good-run.js';

const PACKAGE_FILE = /(^|\/)(package-lock|packages|dependencies)\.yml$/;
const packagesSchema = z.object({
  packages: z.array(
    z.object({
      name: z.string().optional(),
      package: z.string().optional(),
      git: z.string().optional(),
      local: z.string().optional(),
      version: z.union([z.string(), z.array(z.string())]).optional(),
      revision: z.string().optional(),
    }),
  ),
});

/** By the name that the project calls each package by. */
export function readPackageVersions(yaml = ''): Map<string, string> {
  const parsed = packagesSchema.safeParse(parse(yaml, { schema: 'failsafe', logLevel: 'silent' }));
  return new Map(
    (parsed.data?.packages ?? []).map(({ name, package: hub, git, local, version, revision }) => [
      name ?? posix.basename(hub ?? git ?? local ?? '', '.git').replaceAll('-', '_'),
      [version ?? revision ?? local ?? []].flat().join(', '),
    ]),
  );
}

/** How the failure involves a package, if the error shows that it does. */
async function describeUse(context: FailureContext, name: string): Promise<string | undefined> {
  const { fault, error, build } = context;
  const isIts = (id = '') => id.split('.')[1] === name;
  if (error.missingColumn && fault.node) {
    const inputs = build.graph.getInputs(fault.node);
    const isOnlyReader =
      !isIts(fault.node.id) &&
      inputs.length > 0 &&
      inputs.every(({ id, kind }) => kind === 'model' && isIts(id));
    return isOnlyReader
      ? `reads \`${error.missingColumn}\`, which the package's models do not have`
      : undefined;
  }
  if (!failsOnAnyData(context)) return undefined;
  if (isIts(fault.node?.id)) return 'is part of the package, and fails on any data';
  const tags = parseTags(fault.file ? await context.readFile(fault.file) : '');
  const macros = tags.flatMap(({ tokens }) =>
    tokens.filter((_, at) => tokens[at - 2] === name && tokens[at - 1] === '.'),
  );
  const macro = macros.find((each) => fault.error.includes(each));
  return macro && `fails in its call of \`${name}.${macro}\``;
}

/** A package's version changed, and the failure is in its code or in a use of it that has not been edited since. */
export const packageCause: CauseCheck = async (context) => {
  const { workspace, fault, error } = context;
  for (const commit of await listRecentCommits(workspace)) {
    // The lock file comes first in git's order, and has the exact versions.
    for (const file of commit.files.filter((each) => PACKAGE_FILE.test(each))) {
      const [before, after] = await Promise.all(
        [commit.parent, commit.id].map(async (revision) =>
          readPackageVersions(await workspace.repository.read(revision, file)),
        ),
      );
      for (const [name, version] of after ?? []) {
        const old = before?.get(name);
        const use = old && old !== version && (await describeUse(context, name));
        if (!use) continue;
        return {
          title: `${faultName(fault)} fails with ${name} ${version}`,
          root_cause: `Commit ${describeCommit(commit)} changed the package ${name} from ${old} to ${version}. ${faultName(fault)} ${use}: ${clip(error.summary, 300)}`,
          evidence: [
            `The project was not built with ${name} ${old}, since only the installed version is available.`,
          ],
          owner: commit.author,
          next_step: `Ask ${commit.author} to pin ${name} to ${old} again in ${file}, or to adapt the project to ${version}.`,
        };
      }
    }
    if (fault.file && commit.files.includes(fault.file)) break;
  }
  return undefined;
};

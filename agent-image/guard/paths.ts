import { posix } from 'node:path';

const EDITABLE = /\.(sql|ya?ml|md|csv)$/i;
/** Inside these, `policy.yml` or `workflows/` is just a model's or a folder's name. */
const DATA_FOLDER = /(^|\/)(models|seeds|snapshots|macros|tests|analyses)\//i;

const ANYWHERE: [RegExp, string][] = [
  [/^\/|\\|\p{Cc}|(^|\/)\.{0,2}(\/|$)/u, 'is not a plain path inside the repository'],
  [/(^|\/)(\.|git~\d)/i, 'is hidden configuration, for git, CI or another tool'],
  [/(^|\/)codeowners(\.\w+)?$/i, 'decides who reviews a change'],
  [/(^|\/)(profiles|dbt_cloud)\.ya?ml$/i, 'has the warehouse connection settings'],
  [/(^|\/)(packages|dependencies|package-lock)\.ya?ml$/i, 'decides which packages are installed'],
  [/(^|\/)dbt_(internal_)?(packages|modules)\//i, 'belongs to an installed package'],
  [/(^|\/)midwatch(\.[\w.]+)?\.(json|ya?ml)$/i, "is midwatch's own configuration"],
  [/(^|\/)(agents|claude)\.md$/i, 'has instructions for an agent'],
];

const OUTSIDE_DATA: [RegExp, string][] = [
  [/(^|\/)policy\.(json|ya?ml)$/i, 'is the policy that fixes are checked against'],
  [/(^|\/)(workflows|instructions)\/(?!.*\.sql$)/i, "belongs to midwatch's workflows and instructions"],
  [
    /(^|\/)(ci\/.*|(azure|bitbucket)-pipelines.*|(cloudbuild|buildspec|appveyor|codefresh|buildkite|action|taskfile|lefthook|environment|(docker-)?compose)([.-][\w.-]+)?)\.ya?ml$/i,
    'configures CI or a build',
  ],
];

/**
 * Why this path, relative to the repository's root, is protected; `undefined` if it is not. `isPolicy` is for a
 * project that is itself inside a folder such as `models/`.
 */
export function protectedReason(path: string, isPolicy = false): string | undefined {
  const rules = DATA_FOLDER.test(path) && !isPolicy ? ANYWHERE : [...ANYWHERE, ...OUTSIDE_DATA];
  const reason =
    rules.find(([pattern]) => pattern.test(path))?.[1] ??
    (EDITABLE.test(path) ? undefined : 'is not a .sql, .yml, .yaml, .md or .csv file');
  return reason && `${path} ${reason}, so do not edit it; escalate if the fix needs it.`;
}

/** Where a project's policy may be, from the repository's root, nearest first and in lower case. */
export function policyPaths(project: string): string[] {
  const folders = [...new Set([posix.normalize(project).toLowerCase(), '.'])];
  return folders.flatMap((folder) => ['policy.yml', 'policy.yaml'].map((name) => posix.join(folder, name)));
}

export function isPolicyPath(file: string, project: string): boolean {
  return policyPaths(project).includes(file.toLowerCase());
}

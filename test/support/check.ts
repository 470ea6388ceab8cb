import { checkDirectory } from '../../cli/check.js';
import type { Files, Repo } from './repo.js';

/**
 * What `midwatch check` proves of these edits to main. It runs in this process, which halves its cost.
 * `rules` are those that gave the verdict, and `said` has every message.
 */
export async function check(pipeline: Repo & { warehouse: string }, files: Files) {
  pipeline.git('checkout', '-B', 'head', 'main');
  pipeline.commit(files);
  const { dir, warehouse } = pipeline;
  const { proof } = await checkDirectory(dir, { base: 'main', head: 'head', warehouse });
  const all = proof.findings.flatMap((finding) => [finding, ...(finding.consequences ?? [])]);
  return {
    ...proof,
    rules: all.filter(({ verdict }) => verdict === proof.verdict).map(({ rule }) => rule),
    said: all.map(({ message }) => message).join('\n'),
  };
}

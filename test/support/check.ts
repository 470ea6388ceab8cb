import type { Proof } from '../../lib/contracts/proof.js';
import { midwatch } from './cli.js';
import type { Files, Repo } from './repo.js';

/** Runs `midwatch check` on these edits to main. `rules` are those that gave the verdict, and `said` has every message. */
export async function check(pipeline: Repo & { warehouse: string }, files: Files) {
  pipeline.git('checkout', '-B', 'head', 'main');
  pipeline.commit(files);
  const args = ['--base', 'main', '--head', 'head', '--warehouse', pipeline.warehouse, '--json'];
  const proof = (await midwatch(['check', pipeline.dir, ...args])).json<Proof>();
  const all = proof.findings.flatMap((finding) => [finding, ...(finding.consequences ?? [])]);
  return {
    ...proof,
    rules: all.filter(({ verdict }) => verdict === proof.verdict).map(({ rule }) => rule),
    said: all.map(({ message }) => message).join('\n'),
  };
}

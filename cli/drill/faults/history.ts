import type { CheckoutCopy } from '../copy/checkout.js';
import type { Code, Slip } from '../project.js';

const RECENT_COMMITS = 50;

/** A bad merge: of the files that one of the project's commits changed together, one goes back to how it was. */
export async function listHalfReverts({ git, base }: CheckoutCopy, { files, models }: Code): Promise<Slip[]> {
  const options = [`-${RECENT_COMMITS}`, '--no-merges', '--diff-filter=M', '--name-only', '--format=%x01%H'];
  const slips: Slip[] = [];
  for (const entry of (await git('log', ...options, base, '--')).split('\u0001')) {
    const [commit = '', ...changed] = entry.split('\n').filter(Boolean);
    if (changed.filter((file) => files.has(file)).length < 2) continue;
    for (const { file } of models.filter((model) => changed.includes(model.file))) {
      const text = await git('show', `${commit}^:${file}`);
      const description = `${file} goes back to before ${commit.slice(0, 7)}`;
      if (text !== files.get(file)) slips.push({ description, files: { [file]: text } });
    }
  }
  return slips;
}

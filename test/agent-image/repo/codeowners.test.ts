import { expect, it } from 'vitest';
import { chooseReviewers, readCodeowners } from '../../../agent-image/repo/codeowners.js';
import { openGit } from '../../../lib/util/git.js';
import { tempRepo } from '../../support/repo.js';

const CODEOWNERS = [
  '# Who reviews what',
  '* @everyone',
  '*.sql @acme/data someone@example.com # trailing @comment',
  '/models/marts/ @Ada',
  '/models/marts/free.sql',
  'docs/* @writer',
  '/models/ not-an-owner',
  '!models/a.sql @negated',
].join('\r\n');

it.each([
  ['README.md', ['everyone']],
  ['models/a.sql', ['acme/data']],
  ['models/marts/deep/a.sql', ['ada']],
  ['models/Marts/a.sql', ['acme/data']],
  ['models/marts/free.sql', []],
  ['docs/a.md', ['writer']],
  ['docs/deep/a.md', ['everyone']],
])('gives %s to the last line that matches', (path, owners) => {
  expect(chooseReviewers(undefined, CODEOWNERS, [path])).toEqual(owners);
});

it("puts the pipeline's owner first, unless that is an email address", () => {
  expect(chooseReviewers('@ada', '* @grace @ada', ['a.sql'])).toEqual(['ada', 'grace']);
  expect(chooseReviewers('data@example.com', '', ['a.sql'])).toEqual([]);
});

it('reads the first CODEOWNERS that the base commit holds', async () => {
  const repo = tempRepo({ CODEOWNERS: 'root', 'docs/CODEOWNERS': 'docs' });
  repo.commit({ '.github/CODEOWNERS': 'github' });
  expect(await readCodeowners(openGit(repo.dir), 'HEAD')).toBe('github');
  expect(await readCodeowners(openGit(repo.dir), 'HEAD~')).toBe('root');
});

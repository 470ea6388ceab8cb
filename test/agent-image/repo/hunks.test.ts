import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { parseDiff } from '../../../agent-image/repo/hunks.js';
import { type Files, tempRepo } from '../../support/repo.js';

function parseChange(before: Files, after: Files) {
  const repo = tempRepo(before);
  repo.commit(after, 'Change');
  // Through a file, because `repo.git` trims its output.
  repo.git('show', '--no-renames', '--unified=0', '--output=patch');
  return parseDiff(readFileSync(join(repo.dir, 'patch'), 'utf8'));
}

it.each(['a b/c d.sql', 'say "hi".sql', 'tab\t.sql', 'données.sql'])('reads the path %j', (file) => {
  expect(parseChange({ [file]: 'old\n' }, { [file]: 'new\n' })).toEqual([
    { file, hunks: [{ file, removed: 'old\n', added: 'new\n' }] },
  ]);
});

it.each([
  ['CRLF', 'a\r\nb\r\n', 'a\r\nc\r\n', [{ removed: 'b\r\n', added: 'c\r\n' }]],
  ['no final newline', 'a\nb', 'a\nc', [{ removed: 'b\n', added: 'c\n' }]],
  ['lines like file headers', '-- a/x\n', '++ b/x\n', [{ removed: '-- a/x\n', added: '++ b/x\n' }]],
  ['binary content', '\0a', '\0b', []],
])('reads a file with %s', (_, before, after, hunks) => {
  expect(parseChange({ 'm.sql': before }, { 'm.sql': after })).toMatchObject([{ file: 'm.sql', hunks }]);
});

it('names an added and a deleted file', () => {
  expect(parseChange({ 'old.sql': 'a\n' }, { 'old.sql': null, 'new.sql': 'b\n' })).toMatchObject([
    { file: 'new.sql', hunks: [{ removed: '', added: 'b\n' }] },
    { file: 'old.sql', hunks: [{ removed: 'a\n', added: '' }] },
  ]);
});

import { chmodSync, existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { gitCredentials, openGit } from '../../lib/util/git.js';
import { tempRepo } from '../support/repo.js';

test('throws on a silent non-zero exit', async () => {
  await expect(openGit(tempRepo({ a: 'a' }).dir)('grep', 'absent')).rejects.toThrow('git exited with 1');
});

test("runs none of the repository's hooks", async () => {
  const { dir, write } = tempRepo({ a: 'a' });
  write({ '.git/hooks/post-checkout': '#!/bin/sh\ntouch ran\n' });
  chmodSync(join(dir, '.git/hooks/post-checkout'), 0o755);
  await openGit(dir)('checkout', '-b', 'other');
  expect(existsSync(join(dir, 'ran'))).toBe(false);
});

test("gives a token to the repository's host only, and writes it nowhere", async () => {
  const { dir } = tempRepo({ a: 'a' });
  const git = openGit(dir, { env: gitCredentials('https://git.example.com/acme/shop.git', 'token') });
  const readHeader = (url: string) => git('config', '--get-urlmatch', 'http.extraHeader', url);
  expect(await readHeader('https://git.example.com/acme/shop.git')).toContain('Authorization: Basic');
  await expect(readHeader('https://other.example.com/acme/shop.git')).rejects.toThrow('exited with 1');
  expect(readFileSync(join(dir, '.git/config'), 'utf8')).not.toContain('Authorization');
});

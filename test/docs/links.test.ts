import { execFileSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { packageRoot } from '../../lib/util/paths.js';
import { PAGES } from './manual.js';

function linkResolves(from: string, link: string): boolean {
  const [path, anchor] = decodeURI(link).split('#');
  const file = path ? join(dirname(from), path) : from;
  if (anchor === undefined) return existsSync(join(packageRoot, file));
  return PAGES.some((page) => page.file === file && page.anchors.includes(anchor));
}

test.each(PAGES)('the links of $file resolve', ({ file, links }) => {
  expect(links.filter((link) => !/^https?:/.test(link) && !linkResolves(file, link))).toEqual([]);
});

test('the README links to every page', () => {
  const linked = PAGES.find(({ file }) => file === 'README.md')?.links ?? [];
  const pages = PAGES.map(({ file }) => file).filter((file) => file.startsWith('docs/'));
  expect(pages.filter((file) => !linked.includes(file))).toEqual([]);
});

test('the pages that the source names exist', () => {
  const folders = ['agent-image', 'cli', 'lib', 'orchestrator', 'helm', 'examples', 'action.yml'];
  const named = execFileSync('grep', ['-rhoE', 'docs/[a-z-]+\\.md(#[a-z-]+)?', ...folders], {
    cwd: packageRoot,
    encoding: 'utf8',
  });
  const links = named.trim().split('\n');
  expect(links.filter((link) => !linkResolves('README.md', link))).toEqual([]);
});

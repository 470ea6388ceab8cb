import { expect, it } from 'vitest';
import { describeLineage } from '../../../agent-image/agent/tools/data-tools.js';
import { formatListing } from '../../../agent-image/agent/tools/listing.js';
import { Graph, type Node } from '../../../agent-image/pipelines/graph.js';

const many = (size: number, name: (at: number) => string) =>
  Array.from({ length: size }, (_, at) => name(at));
const FILES = ['README.md', 'models/a.sql', ...many(200, (at) => `models/marts/m${at}.sql`), 'models2/b.sql'];

it('counts the files of deep folders only where there are many', () => {
  expect(formatListing(FILES.slice(0, 3), '.')).toBe('README.md\nmodels/a.sql\nmodels/marts/m0.sql');
  expect(formatListing(FILES, '.')).toBe('README.md\nmodels/a.sql\nmodels/marts/ (200 files)\nmodels2/b.sql');
  expect(formatListing(FILES, 'models')).toBe('models/a.sql\nmodels/marts/ (200 files)');
  expect(formatListing(FILES, 'models/marts').split('\n')).toHaveLength(200);
  expect(formatListing(FILES, 'seeds')).toBe('');
});

it('shows only names in a long lineage', () => {
  const model = (name: string): Node => {
    const parents = name === 'root' ? [] : ['root'];
    return { id: name, name, kind: 'model', file: `${name}.sql`, parents, fingerprint: '', keys: [] };
  };
  const lineage = (size: number) => {
    const graph = new Graph(['root', ...many(size, (at) => `m${at}`)].map(model));
    return describeLineage(graph, graph.get('root') ?? model('absent'));
  };
  expect(lineage(2)).toContain('Downstream:\n  m0 (model, m0.sql)\n  m1 (model, m1.sql)');
  expect(lineage(30)).toMatch(/Downstream:\n {2}m0, m1, .*, m29$/);
});

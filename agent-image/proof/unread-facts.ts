import { isWithin } from '../../lib/util/paths.js';
import { unreadIn } from '../pipelines/unread.js';
import type { Evidence, Fact } from './evidence.js';

/** What midwatch could not read on either side of a change, where that may matter to it. */
export async function unreadFacts({
  workspace,
  before,
  revision,
  lineage,
  effects,
}: Evidence): Promise<Fact[]> {
  const { repository, base } = workspace;
  const unread = [
    ...(await unreadIn(workspace, base, before)),
    ...(await unreadIn(workspace, revision, lineage.graph)),
  ];
  if (unread.length === 0) return [];
  const changed = await repository.changedFiles(base, revision);
  const reached = new Set(lineage.graph.downstream(effects.map(({ node }) => node)).map(({ id }) => id));
  const facts = new Map<string, Fact>();
  for (const { path, message, mayHoldCode, nodes } of unread) {
    const isChanged = changed.some((file) => isWithin(file, path));
    const node = nodes.find(({ id }) => reached.has(id));
    if (node || (mayHoldCode && reached.size > 0) || (isChanged && (mayHoldCode || nodes.length > 0))) {
      const doubt = 'What the change does there was not checked.';
      facts.set(path, { condition: 'unchecked_values', node, message: `${doubt} ${message}` });
    } else if ((mayHoldCode || isChanged) && !facts.has(path)) {
      facts.set(path, { condition: 'unseen_inputs', message });
    }
  }
  return [...facts.values()];
}

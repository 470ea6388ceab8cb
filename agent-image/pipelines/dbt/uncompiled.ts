import { ansiName, sameName } from '../../sql/names.js';
import { splice, type Splice, tokenize } from '../../sql/tokens.js';
import { Graph, type Node } from '../graph.js';

/** The parent that a `ref` or `source` call names. */
export function findCalledParent(call: string, parents: Node[]): Node | undefined {
  const [, kind, args = ''] = /^\{\{-?\s*(ref|source)\s*\(([^)]*)\)\s*-?\}\}$/.exec(call) ?? [];
  const withoutVersion = args.replace(/\b(v|version)\s*=.*/, '');
  const words = Array.from(withoutVersion.matchAll(/['"]([^'"]+)['"]/g), ([, word]) => word);
  const name = words.slice(kind === 'ref' ? -1 : 0).join('.');
  return parents.find((parent) => kind && sameName(parent.name, name));
}

/** Approximates each model's SQL without running its templates. Macro calls are left as they are. */
export function withPlainSql(parsed: Graph): Graph {
  const done = new Map<string, Node>();
  for (const node of parsed.nodes) {
    const parents = node.parents.flatMap((id) => done.get(id) ?? []);
    const isQuery =
      node.kind === 'model' &&
      /^(table|view|incremental|ephemeral|\w+_(table|view))$/.test(node.materialization ?? '');
    done.set(node.id, isQuery && node.template ? { ...node, sql: plainSql(node.template, parents) } : node);
  }
  return new Graph([...done.values()]);
}

function plainSql(template: string, parents: Node[]): string {
  const splices: Splice[] = [];
  /** For each open `if`: whether it is the test for an incremental run, and whether what follows is left out. */
  const ifs: { isIncremental: boolean; isSkipped: boolean }[] = [];
  for (const { kind, text, start } of tokenize(template)) {
    const tag = kind === 'jinja' ? /^\{%-?\s*(if|else|endif)\b/.exec(text)?.[1] : undefined;
    if (tag === 'if') {
      const isIncremental = /^\{%-?\s*if\s+is_incremental\(\)\s*-?%\}$/.test(text);
      ifs.push({ isIncremental, isSkipped: isIncremental });
    }
    const innermost = ifs.at(-1);
    const isLeftOut = ifs.some(({ isSkipped }) => isSkipped) || (tag && innermost?.isIncremental);
    if (tag === 'else' && innermost) innermost.isSkipped = false;
    if (tag === 'endif') ifs.pop();
    const parent = findCalledParent(text, parents);
    const isRemoved = isLeftOut || /^\{(\{-?\s*config\s*\(|#)/.test(text);
    const table = parent && (parent.relation ? ansiName(parent.relation) : `(${parent.sql}\n)`);
    if (isRemoved || table)
      splices.push({ start, end: start + text.length, text: isRemoved ? '' : (table ?? '') });
  }
  return splice(template, splices);
}

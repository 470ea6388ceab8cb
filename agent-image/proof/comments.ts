import type { Graph, Node } from '../pipelines/graph.js';
import { tokenize } from '../sql/tokens.js';
import { isSameSql } from './candidate.js';

/** Jinja runs inside a SQL comment, and warehouses disagree on where a nested one ends. */
const MAY_BE_CODE = /^(--|\/\*)[^]*(\{[{%#]|\/\*)/;

/** Whether the change is shown to alter nothing but the comments and the layout of SQL. Both graphs are compiled. */
export function altersOnlyComments(before: Graph, after: Graph, changedFiles: string[]): boolean {
  const files = new Set(after.nodes.map(({ file }) => file));
  return (
    changedFiles.every((file) => /\.sql$/i.test(file) && files.has(file)) &&
    before.nodes.length === after.nodes.length &&
    after.nodes.every((node) => {
      const old = before.get(node.id);
      return old && (old.fingerprint === node.fingerprint || hasSameCode(old, node));
    })
  );
}

/** Only one branch of an incremental model is compiled, and a comment can swallow the other's first line. */
function hasSameCode(old: Node, node: Node): boolean {
  const codeOf = ({ template, script, settings, macros, relation }: Node) => {
    const tokens = tokenize(template ?? script ?? '').filter(
      ({ kind, text }) => kind !== 'comment' || MAY_BE_CODE.test(text),
    );
    return JSON.stringify([tokens.map(({ text }) => text), settings, macros, relation]);
  };
  const isKnown = node.script ?? (node.sql && /^(table|view|ephemeral)$/.test(node.materialization ?? ''));
  return Boolean(isKnown) && codeOf(old) === codeOf(node) && isSameSql(old, node);
}

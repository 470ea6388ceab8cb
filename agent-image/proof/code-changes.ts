// Compares two compiled projects, without reading any data.
import { DAY_MS } from '../../lib/util/time.js';
import type { Graph, Node } from '../pipelines/graph.js';
import { codeTokens, tokenize } from '../sql/tokens.js';

/** The nodes that differ between two compiled projects, and everything downstream. */
export function findAffected(before: Graph, after: Graph): Node[] {
  const differs = (node: Node) => {
    const old = before.get(node.id);
    return old?.fingerprint !== node.fingerprint || (node.kind === 'model' && !isSameSql(old, node));
  };
  const edited = after.nodes.filter(differs);
  const readers = edited.length > 0 ? after.nodes.filter(({ readsProject }) => readsProject) : [];
  return after.downstream([...edited, ...readers]);
}

const UUID = /[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}/g;
const TIMESTAMP = /\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d[\d.:+Z-]*/g;

/** Ignores comments, layout, and the run time and invocation id that dbt can write into the SQL. */
export function isSameSql(a: Node, b: Node, ignored: string[] = []): boolean {
  const [first, second] = [a, b].map(({ sql = '', grammar = 'duckdb' }) =>
    codeTokens(sql, grammar)
      .filter(({ text }) => !ignored.includes(text))
      .map(({ kind, text }) => (kind === 'word' ? text.toLowerCase() : text))
      .join(' ')
      .replace(TIMESTAMP, (time) => (Math.abs(Date.parse(time) - Date.now()) < DAY_MS ? 'now' : time))
      .replace(UUID, (id) => (a.fingerprint === b.fingerprint ? 'id' : id)),
  );
  return first === second;
}

/** Jinja runs inside a SQL comment, and warehouses disagree on where a nested one ends. */
const MAY_BE_CODE = /^(--|\/\*)[^]*(\{[{%#]|\/\*)/;

/** Whether the change provably alters only the comments and layout of SQL. */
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
  const serialize = ({ template, script, settings, macros, relation, grammar = 'duckdb' }: Node) => {
    const tokens = tokenize(template ?? script ?? '', grammar).filter(
      ({ kind, text }) => kind !== 'comment' || MAY_BE_CODE.test(text),
    );
    return JSON.stringify([tokens.map(({ text }) => text), settings, macros, relation]);
  };
  const isKnown = node.script ?? (node.sql && /^(table|view|ephemeral)$/.test(node.materialization ?? ''));
  // A script leaves out a procedure's header and handlers, and the order of its steps.
  const isSameAround =
    node.script === undefined ||
    (old.frame === node.frame && String(old.readsBefore) === String(node.readsBefore));
  return Boolean(isKnown) && isSameAround && serialize(old) === serialize(node) && isSameSql(old, node);
}

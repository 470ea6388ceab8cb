import { codeTokens, is, portable, sourceText, type Token } from '../../../sql/tokens.js';

const SCRIPTING = /^(let|if|case|for|while|repeat|loop|return|exception|declare|raise)\b/i;

/** The statements of a script, without their semicolons. A BEGIN ... END block stays whole. */
export function splitScript(script: string): string[] {
  const sql = portable(script);
  const tokens = codeTokens(sql);
  const statements: Token[][] = [[]];
  let depth = 0;
  // Declarations end in semicolons too, and belong to the block that follows them.
  let isDeclaring = false;
  for (const [at, token] of tokens.entries()) {
    const next = tokens[at + 1];
    if (opensBlock(tokens, at) || (depth > 0 && is(token, 'case') && !is(tokens[at - 1], 'end'))) depth++;
    if (depth > 0 && is(token, 'end') && !is(next, 'if', 'for', 'while', 'loop', 'repeat')) depth--;
    if (is(token, 'declare') && startsStatement(tokens, at)) isDeclaring = true;
    if (depth > 0) isDeclaring = false;
    if (depth === 0 && !isDeclaring && is(token, ';')) statements.push([]);
    else statements.at(-1)?.push(token);
  }
  return statements.filter((each) => each.length > 0).map((each) => sourceText(sql, each));
}

function startsStatement(tokens: Token[], at: number): boolean {
  return at === 0 || is(tokens[at - 1], ';', 'as', 'then', 'else', 'do', 'begin');
}

function opensBlock(tokens: Token[], at: number): boolean {
  const next = tokens[at + 1];
  const isTransaction = !next || is(next, ';', 'transaction', 'work', 'name');
  return (
    is(tokens[at], 'begin') && startsStatement(tokens, at) && !isTransaction && !is(next, ',', ')', 'from')
  );
}

/** The statements inside a block or an EXECUTE IMMEDIATE that only runs them in order. Any other is returned as is. */
export function unwrapBlock(statement: string): string[] {
  const tokens = codeTokens(statement);
  const [first, second, third] = tokens;
  if (is(first, 'execute') && is(second, 'immediate') && third?.text.startsWith('$$') && tokens.length === 3)
    return splitScript(third.text.slice(2, -2)).flatMap(unwrapBlock);
  if (!opensBlock(tokens, 0) || !is(tokens.at(-1), 'end')) return [statement];
  const inner = splitScript(sourceText(statement, tokens.slice(1, -1))).flatMap(unwrapBlock);
  if (/^return\s+'[^']*'$/i.test(inner.at(-1) ?? '')) inner.pop();
  return inner.some((each) => SCRIPTING.test(each)) ? [statement] : inner;
}

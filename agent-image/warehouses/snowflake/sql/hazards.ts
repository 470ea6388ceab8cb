// What makes a statement unsafe in a sandbox, whatever its form.
import { codeTokens, is, type Token, toIdentifier } from '../../../sql/tokens.js';
import { stringValue } from './references.js';

const AGENT_TASK =
  /(^| )(create|alter|drop|undrop|execute) (or (replace|alter) )?((temp|temporary|transient|secure) )?agent task( |$)/;

export const joinWords = (tokens: Token[]) => tokens.map(({ text }) => text.toLowerCase()).join(' ');

/** PUBLIC may run agent tasks by default, and they act with the user's default and secondary roles. */
export function usesAgentTask(tokens: Token[]): boolean {
  if (is(tokens[0], 'grant', 'revoke')) return false;
  const code = tokens.map((token) => (is(token, token.text.toLowerCase()) ? token : { ...token, text: '?' }));
  const scripts = tokens.filter((token, at) => token.kind === 'string' && is(tokens[at - 1], 'immediate'));
  return (
    AGENT_TASK.test(joinWords(code)) ||
    scripts.some((script) => usesAgentTask(codeTokens(stringValue(script), 'snowflake')))
  );
}

export function findHazard(tokens: Token[]): string | undefined {
  for (const [at, token] of tokens.entries()) {
    const [previous, next] = [tokens[at - 1], tokens[at + 1]];
    if ((at === 0 && is(token, 'call')) || (is(token, 'procedure') && is(previous, 'as') && is(next, '(')))
      return "calls a procedure, which can write with its owner's rights";
    if (is(token, 'identifier') && is(next, '('))
      return 'uses a dynamic table name, which cannot be redirected to the sandbox';
    if (is(token, 'table') && is(next, '(') && is(tokens[at + 2], '$', ':', '?'))
      return 'uses a dynamic table name, which cannot be redirected to the sandbox';
    if (/^"?system\$(?!typeof)/i.test(token.text) && is(next, '(')) return 'calls a system function';
    if (/^(data_)?agent_run$/.test(toIdentifier(token) ?? '') && is(next, '('))
      return 'runs a Cortex agent, whose tools can act outside the sandbox';
    if ((is(token, 'nextval') && is(previous, '.')) || is(token, 'getnextval')) return 'advances a sequence';
    if (is(token, '@')) return 'uses a stage';
    if (is(token, ';', '->>') || token.kind === 'jinja' || /^\$\w/.test(token.text))
      return 'cannot be read as one plain statement';
  }
  return undefined;
}

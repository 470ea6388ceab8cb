import * as split from '../../../sql/statements/split.js';
import { codeTokens, sourceText } from '../../../sql/tokens.js';

/** The statements of a script, without their semicolons. A BEGIN ... END block stays whole. */
export function splitScript(script: string): string[] {
  return split.splitStatements(script, 'snowflake').map((tokens) => sourceText(script, tokens));
}

/** The statements inside a block or an EXECUTE IMMEDIATE that only runs them in order. Any other is returned as is. */
export function unwrapBlock(statement: string): string[] {
  return split.unwrapBlock(codeTokens(statement, 'snowflake')).map((tokens) => sourceText(statement, tokens));
}

// A model whose query is one call to a project macro is analysed with that macro inlined.
import { splitAt, type Tag, tagsOf } from '../../../sql/jinja-tags.js';
import { splice } from '../../../sql/tokens.js';
import { calleeName } from '../syntax/template.js';
import type { Span } from '../syntax/tree.js';

export interface Macro {
  parameters: string[];
  body: string;
}

/** The position of a macro's body in the expanded text. */
export interface Inlined extends Span {
  macro: string;
  /** The length of the call that it replaces. */
  length: number;
}

export function parseMacros(text: string, tags: Tag[]): [string, Macro][] {
  return tags.flatMap(({ statement, tokens: [name = '', ...rest], end }, at): [string, Macro][] => {
    const close = statement === 'macro' && tags.slice(at).find((tag) => tag.statement === 'endmacro');
    if (!close) return [];
    const parameters = splitAt(',', rest.slice(1, -1)).map(([parameter = '']) => parameter);
    return [[name, { parameters, body: text.slice(end, close.start) }]];
  });
}

/** The text with the macro's body in place of its call. Only a bare `{{ parameter }}` is substituted. */
export function inlineMacro(
  text: string,
  tags: Tag[],
  macros: Map<string, Macro>,
): { text: string; inlined: Inlined } | undefined {
  const call = tags.find((tag) => tag.statement === '' && macros.has(calleeName(tag)));
  const macro = call && macros.get(calleeName(call));
  if (!call || !macro) return undefined;
  const values = new Map(
    splitAt(',', call.tokens.slice(2, -1)).map((arg, at) =>
      arg[1] === '=' ? [arg[0], arg.slice(2)] : [macro.parameters[at], arg],
    ),
  );
  const uses = tagsOf(macro.body).flatMap(({ statement, tokens, start, end }) => {
    const value = statement === '' && tokens.length === 1 ? values.get(tokens[0]) : undefined;
    return value ? [{ start, end, text: `{{ ${value.join(' ')} }}` }] : [];
  });
  const body = `${splice(macro.body, uses)}\n`;
  const { start, end } = call;
  return {
    text: splice(text, [{ start, end, text: body }]),
    inlined: { macro: calleeName(call), start, end: start + body.length, length: end - start },
  };
}

import { getNodeValue, type Node, parseTree, printParseErrorCode, visit } from 'jsonc-parser';
import { z } from 'zod';
import { UsageError } from '../../lib/util/errors.js';
import { explain, type Explanation, pathName } from '../../lib/util/explain.js';
import { buildUsageError, findPasteProblem, type Problem } from '../../lib/util/problems.js';
import { withoutBom } from '../../lib/util/text.js';
import { MAX_BYTES, tooLarge } from './text-file.js';

const MAX_DEPTH = 32;
const OPTIONS = { allowTrailingComma: true, allowEmptyContent: true };

const SYNTAX_ADVICE: Partial<Record<ReturnType<typeof printParseErrorCode>, string>> = {
  InvalidSymbol:
    'Put keys and text in straight double quotes, write numbers in digits, and start comments with //.',
  PropertyNameExpected: 'Expected a key in double quotes.',
  ValueExpected: 'Expected a value.',
  ColonExpected: 'Add a colon after the key.',
  CommaExpected: 'Add a comma before this.',
  CloseBraceExpected: 'Add the closing }.',
  CloseBracketExpected: 'Add the closing ].',
  EndOfFileExpected: 'Remove what follows the first value.',
  UnexpectedEndOfComment: 'Close the comment with */.',
  UnexpectedEndOfString: 'Close the text with a double quote on the same line.',
  InvalidEscapeCharacter: 'Write a backslash as \\\\, or use / in paths.',
  InvalidUnicode: 'Write a backslash as \\\\, or use / in paths.',
  InvalidCharacter: 'Write a tab inside text as \\t.',
};

/** One line of text in a configuration file. */
export const textSchema = z
  .string()
  .trim()
  .min(1)
  .max(2000, { error: 'is over 2,000 characters. Shorten it.', abort: true })
  .refine((value) => !/\p{Cc}/u.test(value), 'holds a line break or another control character. Remove it.');

/** JSON as people write it, with comments and trailing commas. Throws one error with every problem. */
export function parseJson<Schema extends z.ZodType>(
  source: string,
  schema: Schema,
  sourceName: string,
): z.output<Schema> {
  if (Buffer.byteLength(source) > MAX_BYTES) throw tooLarge(sourceName);
  const text = withoutBom(source);
  const problems = checkSyntax(text, sourceName);
  const tree = parseTree(text, [], OPTIONS);
  if (!tree) throw new UsageError(`${sourceName}:1:1: is empty. Expected JSON, such as {}.`);

  const data: unknown = getNodeValue(tree);
  const result = schema.safeParse(data);
  if (result.success && problems.length === 0) return result.data;
  const locate = createLocator(tree);
  const mistakes = explain(schema, data).map((mistake) => ({
    offset: locate(mistake),
    message: `${pathName(mistake.path)} ${mistake.message}`,
  }));
  throw buildUsageError(sourceName, text, [...problems, ...mistakes]);
}

/** Returns the repeated keys. Throws at the first syntax error, since it causes most of the later ones. */
function checkSyntax(text: string, sourceName: string): Problem[] {
  const problems: Problem[] = [];
  const open: Map<string, number>[] = [];
  const stop = (offset: number, message: string) => {
    throw buildUsageError(sourceName, text, [...problems, { offset, message }]);
  };
  const begin = (offset: number) => {
    if (open.push(new Map()) > MAX_DEPTH)
      stop(offset, `is nested deeper than the limit of ${MAX_DEPTH} levels.`);
  };
  const end = () => void open.pop();
  visit(
    text,
    {
      onObjectBegin: begin,
      onArrayBegin: begin,
      onObjectEnd: end,
      onArrayEnd: end,
      onObjectProperty(key, offset, _length, line, _column, parentPath) {
        const first = open.at(-1)?.get(key);
        if (first === undefined) return void open.at(-1)?.set(key, line + 1);
        const message = `${pathName([...parentPath(), key])} is already set on line ${first}. Keep one of them.`;
        problems.push({ offset, message });
      },
      onError(code, offset) {
        const pasted = findPasteProblem(text);
        const advice = SYNTAX_ADVICE[printParseErrorCode(code)] ?? 'Check this value.';
        stop(offset, pasted?.offset === offset ? pasted.message : `is not valid JSON. ${advice}`);
      },
    },
    OPTIONS,
  );
  return problems;
}

/** Finds a mistake's offset; for a missing key, its object's. Indexed, since an object may have very many. */
function createLocator(tree: Node): (mistake: Explanation) => number {
  const indexes = new Map<Node, Map<unknown, Node | undefined>>();
  const findChild = (node: Node, key: PropertyKey) => {
    if (node.type === 'array') return node.children?.[Number(key)];
    // The last of a repeated key wins here, as it does in the value.
    const index =
      indexes.get(node) ??
      new Map(node.children?.map(({ children = [] }) => [children[0]?.value, children[1]]));
    indexes.set(node, index);
    return index.get(key);
  };
  return ({ path, isKey }) => {
    const node = path.reduce<Node>((parent, key) => findChild(parent, key) ?? parent, tree);
    return ((isKey && node.parent) || node).offset;
  };
}

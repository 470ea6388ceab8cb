import fc from 'fast-check';
import MarkdownIt from 'markdown-it';
import { expect, it } from 'vitest';
import { code, codeBlock, numbered, plainLine, prose, quote, table } from '../../lib/util/markdown.js';

const parser = new MarkdownIt({ html: true, linkify: true });
const PIECES = [
  ...'` ``` ~~~ * _ __ | \\ [ ] ( ) ! < > # - + = & $ 1. 7 a b / : . @ada #12 GH-3 fixes'.split(' '),
  ...' ,    ,\n,\n\n,\r,\t,\u2028,\u001B[31m,\u202E,<img src=x>,<!--,&#64;,https://a.example/x,www.a.example'.split(
    ',',
  ),
];
const hostile = fc.array(fc.constantFrom(...PIECES), { maxLength: 25 }).map((pieces) => pieces.join(''));
function forAll(check: (text: string) => void): void {
  // fast-check takes whatever `expect` returns for a failure.
  const property = fc.property(hostile, (text) => {
    check(text);
  });
  fc.assert(property, { seed: 1, numRuns: 3000 });
}

const parseBlocks = (markdown: string) => parser.parse(markdown, {}).map((token) => token.type);
const parseInlines = (markdown: string) =>
  parser.parse(markdown, {}).flatMap((token) => token.children ?? []);

it('keeps prose to one paragraph of text and code, which mentions nobody and refers to nothing', () => {
  forAll((text) => {
    const markdown = prose(text);
    expect(parseBlocks(markdown)).toEqual(markdown ? ['paragraph_open', 'inline', 'paragraph_close'] : []);
    for (const { type, content } of parseInlines(markdown)) {
      expect(['text', 'code_inline']).toContain(type);
      if (type === 'text') expect(content).not.toMatch(/(?<![a-z\d])@\w|(#|GH-)\d/i);
    }
  });
});

it('keeps a code block closed, also inside a list or a quote', () => {
  forAll((text) => {
    for (const wrap of [String, quote, (block: string) => numbered([block])]) {
      const shape = (content: string) => parseBlocks(`${wrap(codeBlock(content))}\n\n# After`);
      expect(shape(text)).toEqual(shape('plain'));
    }
  });
});

it('keeps code to one span', () => {
  forAll((text) => expect(parseInlines(code(text)).map(({ type }) => type)).toEqual(['code_inline']));
});

it('keeps each cell in its column', () => {
  forAll((text) => {
    const cells = parser.parse(table(['a', 'b', 'c'], [[prose(text), code(text), 'last']]), {});
    expect(cells.findLast(({ type }) => type === 'inline')?.content).toBe('last');
  });
});

it('closes no issue and has no control characters, even when read as plain text', () => {
  forAll((text) => {
    for (const render of [plainLine, prose, code, codeBlock]) {
      expect(render(text)).not.toMatch(/fixes:?\s+(#|GH-)\d|[^\P{Cc}\n\t]|\u202E/u);
    }
  });
});

it('leaves ordinary text readable', () => {
  const text = 'stg_orders lost `email`, so ask ada@example.com.';
  expect(prose(text)).toBe(text);
  expect(codeBlock('+a\n \n', 'diff')).toBe('```diff\n+a\n \n```');
});

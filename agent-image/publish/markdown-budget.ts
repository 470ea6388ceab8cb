import { blocks, bullets, code, codeBlock, prose } from '../../lib/util/markdown.js';
import { clip, count, number } from '../../lib/util/text.js';

const MAX_NAME = 120;
const MAX_INLINE_ITEMS = 12;

/** Writes untrusted text as Markdown within size limits. It truncates before escaping, so no markup is left open. */
export class MarkdownBudget {
  constructor(
    readonly items = 200,
    readonly characters = 4000,
  ) {}

  readonly prose = (text: string): string => prose(clip(text, this.characters));

  readonly name = (text: string): string => code(clip(text, Math.min(this.characters, MAX_NAME)));

  /** Whole lines only, with a note of how many are missing. */
  codeBlock(text: string, language?: string, limit = this.characters): string {
    if (text.length <= limit) return codeBlock(text, language);
    const kept = text.slice(0, text.lastIndexOf('\n', limit) + 1);
    if (!kept) return codeBlock(clip(text, limit), language);
    const missing = text.slice(kept.length).trimEnd().split('\n').length;
    return blocks(codeBlock(kept, language), `_Cut to fit: ${count(missing, 'more line')}._`);
  }

  list<T>(items: T[], render: (item: T) => string, arrange = bullets): string {
    return this.truncateList(items, (shown) => arrange(shown.map(render)));
  }

  /** Renders the first items, and counts the rest. */
  truncateList<T>(items: T[], render: (shown: T[]) => string): string {
    const missing = items.length - this.items;
    return blocks(
      items.length > 0 && render(items.slice(0, this.items)),
      missing > 0 && `_And ${number(missing)} more._`,
    );
  }

  inline<T>(items: T[], render: (item: T) => string): string {
    const shown = items.slice(0, Math.min(this.items, MAX_INLINE_ITEMS)).map(render);
    const missing = items.length - shown.length;
    return shown.join(', ') + (missing > 0 ? ` and ${missing} more` : '');
  }
}

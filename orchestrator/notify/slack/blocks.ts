import type { KnownBlock } from '@slack/web-api';
import type { IncidentNotice, Notice } from '../notice.js';
import { detailOf, isLoud, line, summaryOf, type Part } from '../wording.js';

export interface Message {
  /** What a notification shows. */
  text: string;
  blocks: KnownBlock[];
  /** A reply that the whole channel sees too. */
  isBroadcast?: boolean;
}

/** `mention` is markup from `mentionOf`. All other text goes where Slack parses nothing, or is escaped. */
export function headMessage(notice: Notice, mention?: string): Message {
  const { title, parts, footer } = summaryOf(notice);
  return {
    text: [mention, escape(title)].filter(Boolean).join(' '),
    blocks: [
      { type: 'header', text: plain(title) },
      ...(mention ? [markup(mention)] : []),
      ...parts.map(blockOf),
      { type: 'context', elements: [plain(footer)] },
    ],
  };
}

export function detailMessage(notice: IncidentNotice, mention?: string): Message {
  const { title } = summaryOf(notice);
  return {
    text: [mention, escape(title)].filter(Boolean).join(' '),
    blocks: [
      ...(mention ? [markup(mention)] : []),
      { type: 'section', text: plain(title) },
      ...detailOf(notice).map(blockOf),
    ],
    isBroadcast: isLoud(notice),
  };
}

/** Stands in for a mention that could not be made. */
export function nameOnly(who: string): string {
  return `For ${escape(line(who, 100))}:`;
}

function blockOf({ label, text, style }: Part): KnownBlock {
  const heading = {
    type: 'text',
    text: style === 'code' ? label : `${label}\n`,
    style: { bold: true },
  } as const;
  const body = style === 'link' ? ({ type: 'link', url: text } as const) : ({ type: 'text', text } as const);
  return {
    type: 'rich_text',
    elements:
      style === 'code'
        ? [
            { type: 'rich_text_section', elements: [heading] },
            { type: 'rich_text_preformatted', elements: [body] },
          ]
        : [{ type: 'rich_text_section', elements: [heading, body] }],
  };
}

function markup(text: string): KnownBlock {
  return { type: 'section', text: { type: 'mrkdwn', text, verbatim: true } };
}

function plain(text: string) {
  return { type: 'plain_text', text, emoji: false } as const;
}

function escape(text: string): string {
  return text.replaceAll('&', '&amp;').replaceAll('<', '&lt;').replaceAll('>', '&gt;');
}

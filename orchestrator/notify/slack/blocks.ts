import type { KnownBlock, RichTextBlock } from '@slack/web-api';
import { MAX_FEEDBACK } from '../../config/next-schema.js';
import type { ApprovalNotice, Notice, Update } from '../../store/notice.js';
import { line, type Part, part, type Summary } from '../parts.js';
import { formatDetail, formatUpdate, isHighSeverity, summariseNotice } from '../wording.js';

/** The id of the text box's block, and of the box itself. */
export const FEEDBACK_INPUT = 'feedback';

/** Slack refuses a message with much more. */
const MAX_DETAIL_LENGTH = 11_000;

export interface Message {
  /** What a notification shows. */
  text: string;
  blocks: KnownBlock[];
  /** A reply that the whole channel sees too. */
  isBroadcast?: boolean;
}

/** `mention` is trusted Slack markup. All other text goes where Slack parses nothing, or is escaped. */
export function headMessage(notice: Notice, mention?: string): Message {
  const controls = notice.kind === 'approval' && !notice.fate ? approvalControls(notice) : [];
  return partsMessage(summariseNotice(notice), mention, controls);
}

export function partsMessage(summary: Summary, mention?: string, controls: KnownBlock[] = []): Message {
  return {
    text: [mention, escape(summary.title)].filter(Boolean).join(' '),
    blocks: [
      { type: 'header', text: plain(summary.title) },
      ...(mention ? [markup(mention)] : []),
      ...summary.parts.map(formatPart),
      ...controls,
      { type: 'context', elements: [plain(summary.footer)] },
    ],
  };
}

export function detailMessage(notice: Notice, mention?: string): Message {
  const { title } = summariseNotice(notice);
  return {
    text: [mention, escape(title)].filter(Boolean).join(' '),
    blocks: [
      ...(mention ? [markup(mention)] : []),
      { type: 'section', text: plain(title) },
      ...keepWithinLimit(formatDetail(notice)).map(formatPart),
    ],
    isBroadcast: isHighSeverity(notice),
  };
}

/** Whole parts, since one may be a command. */
function keepWithinLimit(parts: Part[]): Part[] {
  const kept: Part[] = [];
  let room = MAX_DETAIL_LENGTH;
  for (const each of parts) {
    const length = each.label.length + each.text.length;
    if (length > room) continue;
    kept.push(each);
    room -= length;
  }
  const omitted = parts.filter((each) => !kept.includes(each)).map(({ label }) => label);
  return [...kept, ...part('Too long for Slack', omitted.join(', '), 200)];
}

export function updateMessage(update: Update, mention?: string): Message {
  return {
    text: [mention, escape(line(update.text, 300))].filter(Boolean).join(' '),
    blocks: [...(mention ? [markup(mention)] : []), ...formatUpdate(update).map(formatPart)],
    isBroadcast: update.is_urgent,
  };
}

function approvalControls({ run_id, needs_feedback }: ApprovalNotice): KnownBlock[] {
  return [
    {
      type: 'input',
      block_id: FEEDBACK_INPUT,
      label: plain('Feedback for the agent'),
      optional: !needs_feedback,
      element: {
        type: 'plain_text_input',
        action_id: FEEDBACK_INPUT,
        multiline: true,
        max_length: MAX_FEEDBACK,
      },
    },
    {
      type: 'actions',
      elements: [
        { type: 'button', action_id: 'approve', value: run_id, text: plain('Approve'), style: 'primary' },
        { type: 'button', action_id: 'reject', value: run_id, text: plain('Reject') },
      ],
    },
  ];
}

/** The fallback when a name cannot be resolved to a mention. */
export function nameOnly(who: string): string {
  return `For ${escape(line(who, 100))}:`;
}

function formatPart({ label, text, style }: Part): KnownBlock {
  const heading = { type: 'text', text: label, style: { bold: true } } as const;
  const body = style === 'link' ? ({ type: 'link', url: text } as const) : ({ type: 'text', text } as const);
  const elements: RichTextBlock['elements'] =
    style === 'code'
      ? [
          { type: 'rich_text_section', elements: [heading] },
          { type: 'rich_text_preformatted', elements: [body] },
        ]
      : [{ type: 'rich_text_section', elements: [{ ...heading, text: `${label}\n` }, body] }];
  return { type: 'rich_text', elements };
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

// Which comments and reviews ask midwatch for something. Only the forge's word on write access counts.
import type { ForgeComment, ForgeReview, ForgeUser, GithubWatch } from '../../lib/clients/github/watch.js';
import { redact } from '../../lib/util/secrets.js';
import { clip } from '../../lib/util/text.js';
import type { Pull } from '../store/pull-requests.js';

const COMMAND = /^\s*\/midwatch(?:[\s:,]+|$)/i;
const MARKER = '<!-- midwatch:';
/** GitHub's word, and Gitea's. */
const CHANGE_REQUESTS = ['CHANGES_REQUESTED', 'REQUEST_CHANGES'];
const UNSUBMITTED = ['PENDING', 'REQUEST_REVIEW'];
/** A forge may stamp a new comment's two times a moment apart. */
const EDIT_SLACK_MS = 2000;
const MAX_TEXT_LENGTH = 6000;
/** Far more is redacted than is kept, so that no secret is cut in two first. */
const MAX_REDACTED_LENGTH = 70_000;

export interface Discussion {
  seen: string[];
  feedback: Pull['feedback'];
  first_review_at?: string;
  /** Someone asked for something, and the token may not find out who they are. */
  is_unconfirmed: boolean;
}

export function markerOf(key: string): string {
  return `${MARKER}${key} -->`;
}

export function tidyFeedback(author: string, text: string): Pull['feedback'][number] {
  const kept = redact(text.slice(0, MAX_REDACTED_LENGTH)).replaceAll('\0', '');
  return { author: clip(author, 100), text: clip(kept.trim(), MAX_TEXT_LENGTH) };
}

/** What is new since the last reading. Each comment is judged once, so a later edit starts nothing. */
export async function readDiscussion(forge: GithubWatch, pull: Pull): Promise<Discussion> {
  const [comments, reviews] = [await forge.comments(pull.number), await forge.reviews(pull.number)];
  const remarks = [
    ...comments
      .filter(({ body }) => !body?.startsWith(MARKER))
      .map((comment) => ({
        key: `comment ${comment.id}`,
        user: comment.user,
        at: comment.created_at,
        mayAsk: isCommand(comment),
        text: async () => (isCommand(comment) ? wish(comment.body) : undefined),
      })),
    ...reviews
      .filter(({ state }) => !UNSUBMITTED.includes(state))
      .map((review) => ({
        key: `review ${review.id}`,
        user: review.user,
        at: review.submitted_at ?? '',
        mayAsk: true,
        text: () => textOfReview(forge, pull, review),
      })),
  ].filter(({ key, at }) => at && !pull.seen.includes(key));

  const found: Discussion = { seen: remarks.map(({ key }) => key), feedback: [], is_unconfirmed: false };
  const access = new Map<string, boolean | undefined>();
  for (const { user, at, mayAsk, text } of remarks.toSorted((a, b) => a.at.localeCompare(b.at))) {
    const login = personOf(user);
    if (!login || (!mayAsk && (pull.first_review_at ?? found.first_review_at))) continue;
    if (!access.has(login)) access.set(login, await forge.canWrite(login));
    if (access.get(login) === false) continue;
    found.first_review_at ??= at;
    const asked = await text();
    if (asked === undefined) continue;
    if (access.get(login)) found.feedback.push(tidyFeedback(login, asked));
    else found.is_unconfirmed = true;
  }
  return found;
}

async function textOfReview(
  forge: GithubWatch,
  pull: Pull,
  review: ForgeReview,
): Promise<string | undefined> {
  if (review.dismissed || review.state === 'DISMISSED') return undefined;
  const isWhole = CHANGE_REQUESTS.includes(review.state) || COMMAND.test(review.body ?? '');
  const inline = (await forge.inlineComments(pull.number, review.id))
    .filter((comment) => comment.user?.id === review.user?.id && (isWhole || isCommand(comment)))
    .map(({ path, diff_hunk = '', body }) => {
      const line = clip(diff_hunk.trimEnd().split('\n').at(-1)?.slice(1).trim() ?? '', 200);
      return `On ${path}${line && `, at "${line}"`}: ${wish(body)}`;
    });
  if (!isWhole && inline.length === 0) return undefined;
  const body = isWhole ? review.body?.replace(COMMAND, '') : '';
  return [body, ...inline].filter(Boolean).join('\n\n') || wish('');
}

function isCommand({ body, created_at, updated_at }: ForgeComment): boolean {
  return COMMAND.test(body ?? '') && Date.parse(updated_at) - Date.parse(created_at) <= EDIT_SLACK_MS;
}

function wish(body: string | null | undefined): string {
  return body?.replace(COMMAND, '').trim() || 'Look at the change again.';
}

/** Gitea's own actors have negative ids. */
function personOf(user: ForgeUser): string | undefined {
  return user && user.id > 0 && user.type !== 'Bot' && !user.login.endsWith('[bot]') ? user.login : undefined;
}

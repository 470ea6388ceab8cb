// Which comments and reviews ask midwatch for something. Only users whose write access GitHub confirms count.
import type { GithubComment, GithubReview, GithubUser, GithubWatch } from '../../lib/clients/github/watch.js';
import { redact } from '../../lib/util/secrets.js';
import { clip } from '../../lib/util/text.js';
import type { PullRequest } from '../store/pull-requests.js';

const COMMAND = /^\s*\/midwatch(?:[\s:,]+|$)/i;
const MARKER = '<!-- midwatch:';
/** GitHub's name, and Gitea's. */
const CHANGE_REQUESTS = ['CHANGES_REQUESTED', 'REQUEST_CHANGES'];
const UNSUBMITTED = ['PENDING', 'REQUEST_REVIEW'];
/** GitHub may stamp a new comment's two times a moment apart. */
const EDIT_SLACK_MS = 2000;
const MAX_TEXT_LENGTH = 6000;
/** Far more is redacted than is kept, so that no secret is truncated before it is matched. */
const MAX_REDACTED_LENGTH = 70_000;

export interface Discussion {
  seen: string[];
  feedback: PullRequest['feedback'];
  first_review_at?: string;
  /** Someone asked for something, and the token may not check their access. */
  is_unconfirmed: boolean;
}

export function commentMarker(key: string): string {
  return `${MARKER}${key} -->`;
}

export function sanitizeFeedback(author: string, text: string): PullRequest['feedback'][number] {
  const kept = redact(text.slice(0, MAX_REDACTED_LENGTH)).replaceAll('\0', '');
  return { author: clip(author, 100), text: clip(kept.trim(), MAX_TEXT_LENGTH) };
}

/** What is new since the last read. Each comment is judged once, so a later edit starts nothing. */
export async function readDiscussion(client: GithubWatch, pr: PullRequest): Promise<Discussion> {
  const [comments, reviews] = [await client.comments(pr.number), await client.reviews(pr.number)];
  const remarks = [
    ...comments
      .filter(({ body }) => !body?.startsWith(MARKER))
      .map((comment) => ({
        key: `comment ${comment.id}`,
        user: comment.user,
        at: comment.created_at,
        mayAsk: isCommand(comment),
        text: async () => (isCommand(comment) ? stripCommand(comment.body) : undefined),
      })),
    ...reviews
      .filter(({ state }) => !UNSUBMITTED.includes(state))
      .map((review) => ({
        key: `review ${review.id}`,
        user: review.user,
        at: review.submitted_at ?? '',
        mayAsk: true,
        text: () => readReviewText(client, pr, review),
      })),
  ].filter(({ key, at }) => at && !pr.seen.includes(key));

  const found: Discussion = { seen: remarks.map(({ key }) => key), feedback: [], is_unconfirmed: false };
  const access = new Map<string, boolean | undefined>();
  for (const { user, at, mayAsk, text } of remarks.toSorted((a, b) => a.at.localeCompare(b.at))) {
    const login = humanLogin(user);
    if (!login || (!mayAsk && (pr.first_review_at ?? found.first_review_at))) continue;
    if (!access.has(login)) access.set(login, await client.canWrite(login));
    if (access.get(login) === false) continue;
    found.first_review_at ??= at;
    const asked = await text();
    if (asked === undefined) continue;
    if (access.get(login)) found.feedback.push(sanitizeFeedback(login, asked));
    else found.is_unconfirmed = true;
  }
  return found;
}

async function readReviewText(
  client: GithubWatch,
  pr: PullRequest,
  review: GithubReview,
): Promise<string | undefined> {
  if (review.dismissed || review.state === 'DISMISSED') return undefined;
  const isWhole = CHANGE_REQUESTS.includes(review.state) || COMMAND.test(review.body ?? '');
  const inline = (await client.inlineComments(pr.number, review.id))
    .filter((comment) => comment.user?.id === review.user?.id && (isWhole || isCommand(comment)))
    .map(({ path, diff_hunk = '', body }) => {
      const line = clip(diff_hunk.trimEnd().split('\n').at(-1)?.slice(1).trim() ?? '', 200);
      return `On ${path}${line && `, at "${line}"`}: ${stripCommand(body)}`;
    });
  if (!isWhole && inline.length === 0) return undefined;
  const body = isWhole ? review.body?.replace(COMMAND, '') : '';
  return [body, ...inline].filter(Boolean).join('\n\n') || stripCommand('');
}

function isCommand({ body, created_at, updated_at }: GithubComment): boolean {
  return COMMAND.test(body ?? '') && Date.parse(updated_at) - Date.parse(created_at) <= EDIT_SLACK_MS;
}

function stripCommand(body: string | null | undefined): string {
  return body?.replace(COMMAND, '').trim() || 'Look at the change again.';
}

/** Gitea's own actors have negative ids. */
function humanLogin(user: GithubUser): string | undefined {
  return user && user.id > 0 && user.type !== 'Bot' && !user.login.endsWith('[bot]') ? user.login : undefined;
}

import type { Comment, CommitStatus, GithubChecks } from '../../lib/clients/github/checks.js';
import { isForbidden } from '../../lib/clients/github/client.js';
import { errorMessage } from '../../lib/util/errors.js';
import { hashTag } from '../../orchestrator/notify/notifier.js';
import type { PullRequestEvent } from './event.js';
import type { Runner } from './runner.js';

/** The check's tag, and the commits already reported to Slack. */
const MARKER = /^<!-- midwatch (\w+) told:([\da-f,]*) -->/;
const MAX_NOTIFIED = 20;
/** The characters of a comment that are reserved for the marker. */
export const MARKER_LENGTH = 1500;

/** One check's comment and status. A read-only token causes only a warning, since the job summary has the report. */
export class PullRequestWriter {
  private readonly tag: string;
  private mayWrite: boolean;

  constructor(
    private readonly github: GithubChecks,
    private readonly event: PullRequestEvent,
    private readonly runner: Runner,
    /** Distinguishes this check from others on the same pull request. */
    private readonly name: string,
    /** The comment's author, for a token that cannot look up its own login. */
    private readonly author: string,
  ) {
    this.tag = hashTag(name);
    this.mayWrite = !event.isFork;
  }

  /** A closed pull request keeps the comment and status that it had when it was closed. */
  disableWrites(): void {
    this.mayWrite = false;
  }

  async setStatus(status: CommitStatus, url = this.event.runUrl): Promise<void> {
    const { isForDefaultBranch, base, head } = this.event;
    if (!this.mayWrite) return;
    // A status belongs to a commit. An approval by another branch's owners must not unlock the default branch.
    const context = isForDefaultBranch ? this.name : `${this.name} (into ${base.ref})`;
    await this.github.setStatus(head.sha, context, status, url).catch(this.warnIfForbidden('statuses'));
  }

  /** Whether the pull request has a new head or base since the event. */
  async isOutdated(): Promise<boolean> {
    const { head, base } = await this.github.pull();
    return head.sha !== this.event.head.sha || base.ref !== this.event.base.ref;
  }

  /** Writes the comment, and returns its URL. `notify` is called unless it has already succeeded for this commit. */
  async comment(markdown: string, notify?: () => Promise<boolean>): Promise<string | undefined> {
    if (!this.mayWrite) return undefined;
    const author = (await this.github.login()) ?? this.author;
    const earlier = (await this.github.comments()).find((comment) => this.isOurs(comment, author));
    const notified = (MARKER.exec(earlier?.body ?? '')?.[2] ?? '').split(',').filter(Boolean);
    const head = this.event.head.sha;
    // Checked as late as possible, and again after Slack, which may be slow.
    if (await this.isOutdated()) return this.skipOutdated();
    if (notify && !notified.includes(head) && (await notify())) notified.push(head);
    if (notify && (await this.isOutdated())) return this.skipOutdated();

    const body = `<!-- midwatch ${this.tag} told:${notified.slice(-MAX_NOTIFIED).join(',')} -->\n${markdown}`;
    const warn = this.warnIfForbidden('pull-requests');
    const saved = await this.github.saveComment(body, earlier?.id).catch(warn);
    if (saved && !this.isOurs(saved, author)) {
      const advice = `Set the input comment-author to ${saved.user?.login}, or each run will add a comment.`;
      this.runner.annotate('warning', advice);
    }
    return saved?.html_url;
  }

  /** Anyone can copy the marker, and other workflows share the author. */
  private isOurs({ user, body }: Comment, author: string): boolean {
    return user?.login.toLowerCase() === author.toLowerCase() && MARKER.exec(body)?.[1] === this.tag;
  }

  private skipOutdated(): undefined {
    this.runner.log('The pull request has changed, so the newer run will write the comment.');
  }

  private warnIfForbidden(permission: string) {
    return (error: unknown): undefined => {
      if (!isForbidden(error)) throw error;
      const advice = `Give the job "${permission}: write". The job summary has the report.`;
      this.runner.annotate('warning', `GitHub refused: ${errorMessage(error)}. ${advice}`);
    };
  }
}

import { messageOf } from '../../lib/util/errors.js';
import type { Comment, CommitStatus, GithubChecks } from '../../lib/clients/github/checks.js';
import { isForbidden } from '../../lib/clients/github/watch.js';
import { tagOf } from '../../orchestrator/notify/notifier.js';
import type { PullEvent } from './event.js';
import type { Runner } from './runner.js';

/** The check's tag, and the commits that Slack has been told of. */
const MARKER = /^<!-- midwatch (\w+) told:([\da-f,]*) -->/;
const MAX_TOLD = 20;
/** What the marker may take of a comment. */
export const MARKER_ROOM = 1500;

interface Options {
  /** Tells this check from others on the same pull request. */
  name: string;
  /** Who comments, when the token cannot say. */
  author: string;
}

/** One check's comment and status. A token that may not write them leaves a warning, since the summary has it all. */
export class PullRequest {
  private readonly tag: string;
  private mayWrite: boolean;

  constructor(
    private readonly forge: GithubChecks,
    private readonly event: PullEvent,
    private readonly runner: Runner,
    private readonly options: Options,
  ) {
    this.tag = tagOf(options.name);
    this.mayWrite = !event.isFork;
  }

  /** What a closed pull request said when it was decided should stay. */
  leaveAlone(): void {
    this.mayWrite = false;
  }

  async setStatus(status: CommitStatus, url = this.event.runUrl): Promise<void> {
    const { isForDefaultBranch, base, head } = this.event;
    if (!this.mayWrite) return;
    // A status belongs to a commit. One earned under another branch's owners must not open the default branch.
    const context = isForDefaultBranch ? this.options.name : `${this.options.name} (into ${base.ref})`;
    await this.forge.setStatus(head.sha, context, status, url).catch(this.lacking('statuses'));
  }

  /** Whether the pull request has moved on since the event. */
  async isOutdated(): Promise<boolean> {
    const { head, base } = await this.forge.pull();
    return head.sha !== this.event.head.sha || base.ref !== this.event.base.ref;
  }

  /** Writes the comment, and returns its address. `tell` is called unless it has succeeded for this commit. */
  async comment(markdown: string, tell?: () => Promise<boolean>): Promise<string | undefined> {
    if (!this.mayWrite) return undefined;
    const author = (await this.forge.login()) ?? this.options.author;
    const earlier = (await this.forge.comments()).find((comment) => this.isOurs(comment, author));
    const told = (MARKER.exec(earlier?.body ?? '')?.[2] ?? '').split(',').filter(Boolean);
    const head = this.event.head.sha;
    // As late as can be, and again after Slack, which may be slow.
    if (await this.isOutdated()) return this.standAside();
    if (tell && !told.includes(head) && (await tell())) told.push(head);
    if (tell && (await this.isOutdated())) return this.standAside();

    const body = `<!-- midwatch ${this.tag} told:${told.slice(-MAX_TOLD).join(',')} -->\n${markdown}`;
    const saved = await this.forge.saveComment(body, earlier?.id).catch(this.lacking('pull-requests'));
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

  private standAside(): undefined {
    this.runner.say('The pull request has moved on, so the comment is left to the newer run.');
  }

  private lacking(permission: string) {
    return (error: unknown): undefined => {
      if (!isForbidden(error)) throw error;
      const advice = `Give the job "${permission}: write". The job summary has the report.`;
      this.runner.annotate('warning', `GitHub refused: ${messageOf(error)}. ${advice}`);
    };
  }
}

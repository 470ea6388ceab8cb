import { randomUUID } from 'node:crypto';
import { appendFile } from 'node:fs/promises';
import { redact } from '../../lib/util/secrets.js';
import { printable } from '../terminal.js';

/** Speaks to the runner. Until `close`, it is told to take nothing in the log for a command. */
export class Runner {
  private readonly pause = randomUUID();
  private readonly annotations = new Set<string>();

  constructor(private readonly env: NodeJS.ProcessEnv) {
    // All on stderr, with the progress: the runner keeps no order between two streams.
    console.error(`::stop-commands::${this.pause}`);
  }

  say(text: string): void {
    console.error(this.safe(text));
  }

  annotate(level: 'warning' | 'error', text: string): void {
    const data = this.safe(text).replaceAll('%', '%25').replaceAll('\n', '%0A');
    this.annotations.add(`::${level} title=midwatch::${data}`);
  }

  async summarise(markdown: string): Promise<void> {
    await this.append('GITHUB_STEP_SUMMARY', `${redact(markdown, this.env)}\n`);
  }

  async setOutputs(outputs: Record<string, string | boolean | undefined>): Promise<void> {
    const end = randomUUID();
    const entries = Object.entries(outputs).map(
      ([name, value = '']) => `${name}<<${end}\n${value}\n${end}\n`,
    );
    await this.append('GITHUB_OUTPUT', entries.join(''));
  }

  close(): void {
    console.error([`::${this.pause}::`, ...this.annotations].join('\n'));
  }

  private safe(text: string): string {
    return printable(redact(text, this.env));
  }

  private async append(variable: string, text: string): Promise<void> {
    const file = this.env[variable];
    if (file) await appendFile(file, text);
  }
}

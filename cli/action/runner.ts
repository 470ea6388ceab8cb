import { randomUUID } from 'node:crypto';
import { appendFile } from 'node:fs/promises';
import { redact } from '../../lib/util/secrets.js';
import { printable } from '../shared/terminal.js';

/** Writes to the Actions runner. Workflow commands are disabled until `close`, so that log text cannot inject one. */
export class Runner {
  private readonly stopToken = randomUUID();
  private readonly annotations = new Set<string>();

  constructor(private readonly env: NodeJS.ProcessEnv) {
    // All on stderr, with the progress: the runner does not keep the order between two streams.
    console.error(`::stop-commands::${this.stopToken}`);
  }

  log(text: string): void {
    console.error(this.sanitise(text));
  }

  annotate(level: 'warning' | 'error', text: string): void {
    const data = this.sanitise(text).replaceAll('%', '%25').replaceAll('\n', '%0A');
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
    console.error([`::${this.stopToken}::`, ...this.annotations].join('\n'));
  }

  private sanitise(text: string): string {
    return printable(redact(text, this.env));
  }

  private async append(variable: string, text: string): Promise<void> {
    const file = this.env[variable];
    if (file) await appendFile(file, text);
  }
}

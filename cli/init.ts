import { Command } from 'commander';
import { count } from '../lib/util/text.js';
import { writeStarter } from '../orchestrator/config/starter.js';
import { print, printJson } from './shared/terminal.js';

export function initCommand(): Command {
  return new Command('init')
    .argument('[DIR]', 'a folder in a git checkout', '.')
    .option('--json', 'print one JSON document')
    .action(async (dir: string, { json }: { json?: boolean }) => {
      const starter = await writeStarter(dir);
      if (json) return printJson(starter);

      print(`Wrote ${starter.file} with ${count(starter.pipelines.length, 'pipeline')}:`);
      for (const { id, path } of starter.pipelines) print(`  ${id} (${path})`);
      for (const note of starter.notes) print(`To do for ${note}`);
      print('Next: give each pipeline an "owner", then run `midwatch validate` in that folder.');
    });
}

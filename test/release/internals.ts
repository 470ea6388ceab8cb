// All that these tests import from the product. No command prints a loaded file or parses a run spec,
// and --help does not mark a required option.
export { parsePolicy } from '../../agent-image/proof/policy-file.js';
export { COMMANDS } from '../../cli/commands.js';
export { runSpecSchema } from '../../lib/contracts/run-spec.js';
export { loadConfig } from '../../orchestrator/config/config.js';

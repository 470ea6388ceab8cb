// Imported first by each program, for its effect.
import { setFlagsFromString } from 'node:v8';

// Node 20 starts to optimize a function after 66 kB of bytecode, and a command that lasts seconds never earns that
// work back. Later versions do not have the flag.
if (process.versions.node.startsWith('20.')) setFlagsFromString('--interrupt-budget=1000000');

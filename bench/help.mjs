import { atMost, cli, medians, run } from './measure.mjs';

const node =
  (...args) =>
  () =>
    run(process.execPath, args);
atMost(3, '--help, to node -e 0', ...(await medians(21, node(cli, '--help'), node('-e', '0'))));

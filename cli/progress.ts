import { duration, oneLine, styled } from './terminal.js';

const INTERRUPTS = { SIGINT: 'Ctrl-C', SIGTERM: 'SIGTERM', SIGHUP: 'SIGHUP (terminal closed)' };

export function progressPrinter(): (message: string) => void {
  const start = Date.now();
  return (message) => {
    const elapsed = styled('dim', duration(Date.now() - start).padStart(7), process.stderr);
    console.error(`${elapsed}  ${oneLine(message)}`);
  };
}

/** Every signal is caught, not only the first: npm forwards a Ctrl-C that the terminal has already sent. */
export function onInterrupt(cancel: (by: string) => Promise<void>): () => void {
  const removers = Object.entries(INTERRUPTS).map(([signal, by]) => {
    // A store error here also fails the run's own loop, which cleans up and reports it.
    const listener = () => void cancel(by).catch(() => {});
    process.on(signal, listener);
    return () => process.off(signal, listener);
  });
  return () => removers.forEach((remove) => remove());
}

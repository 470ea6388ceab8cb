import { redactAll } from './secrets.js';

export type Log = (
  level: 'info' | 'warn' | 'error',
  message: string,
  fields?: Record<string, unknown>,
) => void;

/** One JSON object per line, on stdout, with secrets redacted. */
export const jsonLog: Log = (level, message, fields) =>
  console.log(JSON.stringify(redactAll({ time: new Date().toISOString(), level, message, ...fields })));

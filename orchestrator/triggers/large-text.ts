// Reads a file of any size in pieces, so that memory does not grow with it.
import { createReadStream } from 'node:fs';
import { utf16Of } from '../config/text-file.js';

/** Far more than is shown of an error, so that no secret is cut in two before it is redacted. */
const MAX_STRING_LENGTH = 50_000;
const MAX_LINE_LENGTH = 1_000_000;

export async function* piecesOf(file: string, start = 0): AsyncGenerator<string> {
  let decoder: InstanceType<typeof TextDecoder> | undefined;
  for await (const bytes of createReadStream(file, { start }) as AsyncIterable<Buffer>) {
    decoder ??= new TextDecoder(utf16Of(bytes) ?? 'utf-8');
    yield decoder.decode(bytes, { stream: true });
  }
}

/** Cuts short whatever runs on for long with no quote or line end. JSON stays valid: no escape is split. */
export async function* withShortStrings(pieces: AsyncIterable<string>): AsyncGenerator<string> {
  const shorten = shortener();
  for await (const piece of pieces) yield shorten(piece);
}

function shortener(): (piece: string) => string {
  const run = { length: 0, isCut: false, isEscaped: false, digitsOwed: 0 };
  return (piece) => {
    let kept = '';
    let from = 0;
    for (let at = 0; at < piece.length; at++) {
      const character = piece[at];
      if (character === '\n' || character === '\r' || (character === '"' && !run.isEscaped)) {
        if (run.isCut) from = at;
        run.isCut = false;
        run.length = 0;
      } else if (!run.isCut && ++run.length > MAX_STRING_LENGTH && !run.isEscaped && run.digitsOwed === 0) {
        kept += piece.slice(from, at);
        run.isCut = true;
      }
      run.digitsOwed = run.isEscaped && character === 'u' ? 4 : Math.max(0, run.digitsOwed - 1);
      run.isEscaped = !run.isEscaped && character === '\\';
    }
    return run.isCut ? kept : kept + piece.slice(from);
  };
}

/** A very long line loses its end. */
export async function* linesOf(pieces: AsyncIterable<string>): AsyncGenerator<string[]> {
  let open = '';
  for await (const piece of pieces) {
    const [first = '', ...others] = piece.split(/[\r\n]/);
    const lines = [open.length < MAX_LINE_LENGTH ? open + first : open, ...others];
    open = lines.pop() ?? '';
    yield lines;
  }
  yield [open];
}

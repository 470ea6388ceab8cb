// Calls the WebAssembly of @polyglot-sql/sdk. The package's own entry points load it at import or asynchronously,
// keep using an instance that has trapped, and make the global `fetch` read `file:` URLs.
import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { setFlagsFromString } from 'node:v8';

type Entry = (result: number, ...strings: number[]) => void;

/** The names are wasm-bindgen's, and may change with the package's version, which is pinned. */
interface Exports {
  memory: { buffer: ArrayBuffer };
  parse: Entry;
  tokenize: Entry;
  __wbindgen_add_to_stack_pointer: (bytes: number) => number;
  /** malloc */
  __wbindgen_export: (size: number, alignment: number) => number;
  /** free */
  __wbindgen_export4: (pointer: number, size: number, alignment: number) => void;
}

/** TypeScript declares this only among the browser's types. */
declare const WebAssembly: {
  Module: {
    new (bytes: Uint8Array): object;
    imports: (module: object) => { module: string; name: string }[];
  };
  Instance: new (module: object, imports: object) => { exports: Exports };
  RuntimeError: ErrorConstructor;
};

let compiled: object | undefined;
let instance: Exports | undefined;

function compile(): object {
  // Optimizing its huge functions early costs more time than it saves, and 70 MB.
  setFlagsFromString('--wasm-tiering-budget=2000000000');
  // A run calls few of its functions, so each is validated at its first call.
  setFlagsFromString('--wasm-lazy-validation');
  return new WebAssembly.Module(
    readFileSync(createRequire(import.meta.url).resolve('@polyglot-sql/sdk/polyglot_sql.wasm')),
  );
}

function instantiate(): Exports {
  compiled ??= compile();
  // The entry points that take and return strings call JavaScript only to report a panic.
  const panic = () => {
    throw new WebAssembly.RuntimeError('the SQL parser panicked');
  };
  const imports: Record<string, Record<string, () => never>> = {};
  for (const { module, name } of WebAssembly.Module.imports(compiled)) (imports[module] ??= {})[name] = panic;
  return new WebAssembly.Instance(compiled, imports).exports;
}

/** The library's answer as JSON, or `undefined` if it trapped or overflowed the stack. The first call loads it. */
export function callPolyglot(entry: 'parse' | 'tokenize', sql: string, dialect: string): string | undefined {
  const wasm = instance ?? instantiate();
  // A trap or a timeout leaves its stack and heap half changed, so it is kept only if the call returns.
  instance = undefined;
  try {
    const result = wasm.__wbindgen_add_to_stack_pointer(-16);
    wasm[entry](result, ...passString(wasm, sql), ...passString(wasm, dialect));
    const [pointer = 0, size = 0] = new Uint32Array(wasm.memory.buffer, result, 2);
    const answer = Buffer.from(wasm.memory.buffer, pointer, size).toString();
    wasm.__wbindgen_add_to_stack_pointer(16);
    wasm.__wbindgen_export4(pointer, size, 1);
    instance = wasm;
    return answer;
  } catch (error) {
    if (error instanceof RangeError || error instanceof WebAssembly.RuntimeError) return undefined;
    throw error;
  }
}

/** The callee frees it. */
function passString(wasm: Exports, text: string): [pointer: number, size: number] {
  const bytes = Buffer.from(text);
  const pointer = wasm.__wbindgen_export(bytes.length, 1) >>> 0;
  new Uint8Array(wasm.memory.buffer).set(bytes, pointer);
  return [pointer, bytes.length];
}

import { closeSync, existsSync, fstatSync, ftruncateSync, openSync, readSync, writeSync } from 'node:fs';
import { copyFile, mkdir, rm } from 'node:fs/promises';
import { dirname } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import { errorMessage, TemporaryError } from '../../../lib/util/errors.js';
import { orFullDisk } from '../../../lib/util/full-disk.js';
import { ansiName, ansiQuote, literal, type Relation, shortName } from '../../sql/names.js';
import { type DuckdbConnection, type Engine, IN_MEMORY, queryRows } from './engine.js';
import { whileUnchanged } from './files.js';

/** A DuckDB file is three headers, and then blocks of one size. Each block starts with its checksum. */
const HEADER_BYTES = 3 * 4096;
const LARGEST_BLOCK_BYTES = 256 * 1024;
const CHECKSUM_BYTES = 8;
/** Each miss restarts the query. A table's blocks are mostly adjacent, so later misses also copy the next ones. */
const MISSES_PER_BLOCK_AHEAD = 8;
const BLOCKS_AT_ONCE = 256;

/** DuckDB's error for a block that has not been copied. */
export const MISSING_BLOCK = /does not match stored checksum \d+ in block at location (\d+)/;

/**
 * A read-only copy of a database as a sparse file, which takes disk only for the tables that are asked for. DuckDB
 * verifies each block that it reads, so one that is missing is an error and never wrong data.
 */
export class Snapshot {
  private blockBytes = LARGEST_BLOCK_BYTES;
  /** Every block's checksum when the snapshot was taken, to detect a block that production has overwritten since. */
  private checksums?: Buffer;
  private readonly copied = new Set<number>();
  private readonly filled = new Set<string>();
  /** Kept between tables, since attaching reads the whole catalog. */
  private connection?: DuckdbConnection;

  private constructor(
    private readonly engine: Engine,
    private readonly source: string,
    private readonly file: string,
    /** The catalog's name, wherever it is attached. */
    readonly alias: string,
  ) {}

  /** Copies the catalog and the log. */
  static take(engine: Engine, from: string, to: string, alias: string): Promise<Snapshot> {
    return whileUnchanged(from, async (source) => {
      const snapshot = new Snapshot(engine, source, to, alias);
      await snapshot.copyCatalog().catch(async (error: unknown) => {
        await snapshot.remove();
        throw await orFullDisk(error, dirname(to));
      });
      return snapshot;
    });
  }

  get attachment(): string {
    return `attach ${literal(this.file)} as ${ansiQuote(this.alias)} (read_only)`;
  }

  /** Copies the rows of one table, unless that is done. */
  async fill(table: Omit<Relation, 'database'>): Promise<void> {
    const name = ansiName({ ...table, database: this.alias });
    if (this.filled.has(name)) return;
    const what = shortName({ ...table, database: '' });
    const blocks = await this.query(
      `select distinct unnest(list_append(additional_block_ids, block_id))
      from pragma_storage_info(${literal(name)}) order by 1`,
      what,
    );
    const ids = blocks.flat().filter((id) => /^\d+$/.test(id));
    await this.copyBlocks(ids.map(Number), what);
    this.filled.add(name);
  }

  /** Runs a catalog query. On a missing block, it copies the block that the error names and runs the query again. */
  async query(sql: string, what = 'its catalog'): Promise<string[][]> {
    for (let misses = 0; ; misses++) {
      try {
        if (!this.connection) {
          this.connection = await this.engine.open(IN_MEMORY);
          await this.connection.run(this.attachment);
        }
        return await queryRows(this.connection, sql);
      } catch (error) {
        // A catalog that was half read cannot be relied on.
        if (!this.checksums) await this.close();
        const offset = Number(MISSING_BLOCK.exec(errorMessage(error))?.[1]);
        const block = Math.floor((offset - HEADER_BYTES) / this.blockBytes);
        if (!this.allBlocks().includes(block) || this.copied.has(block)) throw error;
        const length = 1 + Math.floor(misses / MISSES_PER_BLOCK_AHEAD);
        await this.copyBlocks(this.allBlocks().slice(block, block + length), what);
      }
    }
  }

  async close(): Promise<void> {
    await this.connection?.close();
    this.connection = undefined;
  }

  async remove(): Promise<void> {
    await this.close();
    await Promise.all([this.file, `${this.file}.wal`].map((path) => rm(path, { force: true })));
  }

  private async copyCatalog(): Promise<void> {
    await mkdir(dirname(this.file), { recursive: true });
    await this.remove();
    this.withFiles('w', (from, to) => {
      writeSync(to, readBytes(from, 0, HEADER_BYTES));
      ftruncateSync(to, fstatSync(from).size);
    });
    if (existsSync(`${this.source}.wal`)) await copyFile(`${this.source}.wal`, `${this.file}.wal`);
    const alias = literal(this.alias);
    const rows = await this.query(
      `select block_id, block_size from pragma_metadata_info(${alias}), pragma_database_size() where database_name = ${alias}`,
    );
    this.blockBytes = Number(rows[0]?.[1] ?? this.blockBytes);
    if (this.blockBytes !== LARGEST_BLOCK_BYTES) this.copied.clear();
    const catalogBlocks = rows.map(([id]) => Number(id));
    await this.copyBlocks(catalogBlocks, 'its catalog');
    const blocks = this.allBlocks();
    this.checksums = this.withFiles('r', (from) =>
      Buffer.concat(blocks.map((block) => readBytes(from, this.blockOffset(block), CHECKSUM_BYTES))),
    );
  }

  private async copyBlocks(blocks: number[], what: string): Promise<void> {
    const missing = blocks.filter((block) => !this.copied.has(block));
    const buffer = Buffer.alloc(this.blockBytes);
    const copy = (from: number, to: number, block: number) => {
      const length = readSync(from, buffer, 0, buffer.length, this.blockOffset(block));
      const checksum = this.checksums?.subarray(block * CHECKSUM_BYTES, (block + 1) * CHECKSUM_BYTES);
      if (checksum && (length === 0 || !checksum.equals(buffer.subarray(0, CHECKSUM_BYTES)))) {
        throw new TemporaryError(
          `${this.source} was rewritten during the run, before midwatch had copied ${what}. Run midwatch again, or give --warehouse a snapshot of it.`,
        );
      }
      writeSync(to, buffer, 0, length, this.blockOffset(block));
      this.copied.add(block);
    };
    try {
      for (let at = 0; at < missing.length; at += BLOCKS_AT_ONCE) {
        const batch = missing.slice(at, at + BLOCKS_AT_ONCE);
        this.withFiles('r+', (from, to) => batch.forEach((block) => copy(from, to, block)));
        // So that the run's deadline can fire.
        await setImmediate();
      }
    } catch (error) {
      throw await orFullDisk(error, dirname(this.file));
    }
  }

  private allBlocks(): number[] {
    const { size } = this.withFiles('r', (_, to) => fstatSync(to));
    return Array.from({ length: Math.ceil((size - HEADER_BYTES) / this.blockBytes) }, (_, block) => block);
  }

  private blockOffset(block: number): number {
    return HEADER_BYTES + block * this.blockBytes;
  }

  private withFiles<T>(flags: string, use: (from: number, to: number) => T): T {
    const [from, to] = [openSync(this.source, 'r'), openSync(this.file, flags)];
    try {
      return use(from, to);
    } finally {
      [from, to].forEach((file) => closeSync(file));
    }
  }
}

function readBytes(file: number, offset: number, length: number): Buffer {
  const bytes = Buffer.alloc(length);
  readSync(file, bytes, 0, length, offset);
  return bytes;
}

import { ansiName, ansiQuote, type Relation } from '../../sql/names.js';

/** The catalog of the file tables. Production does not have it, so only midwatch's own SQL names it. */
export const FILE_CATALOG = 'midwatch_files';

/** A view for each read of a file, so that lineage, the playbooks and the proof can treat it as a source table. */
export class FileTables {
  /** By the SQL that reads the file. */
  private readonly relations = new Map<string, Relation>();

  /** Another read never gets the same name, or a change of file would look like no change. */
  register(read: string, { schema, name }: Omit<Relation, 'database'>): Relation {
    const known = this.relations.get(read);
    if (known) return known;
    const taken = new Set([...this.relations.values()].map((other) => ansiName(other).toLowerCase()));
    let relation = { database: FILE_CATALOG, schema, name };
    for (let nth = 2; taken.has(ansiName(relation).toLowerCase()); nth++)
      relation = { ...relation, name: `${name}_${nth}` };
    this.relations.set(read, relation);
    return relation;
  }

  /** Each one's name in SQL, and the script that creates it. */
  definitions(): { name: string; sql: string }[] {
    return Array.from(this.relations, ([read, relation]) => ({
      name: ansiName(relation),
      sql: `create schema if not exists ${FILE_CATALOG}.${ansiQuote(relation.schema)}; create view ${ansiName(relation)} as select * from ${read}`,
    }));
  }
}

// What PostgreSQL's type names mean: those of `format_type`, their aliases, and those in dbt's contract errors.
import type { DataType } from '../../sandbox/dialect.js';

const NUMERIC = /^(?:numeric|decimal) ?\( ?(\d+) ?(?:, ?(-?\d+) ?)?\)$/;

const TYPES: [RegExp, DataType][] = [
  [/^(text|character( varying)?|varchar|(bp)?char|name|(.*\.)?citext)$/, { kind: 'text' }],
  [/^(smallint|int2)$/, { kind: 'exact', scale: 0, digits: 4 }],
  [/^(integer|int4?)$/, { kind: 'exact', scale: 0, digits: 9 }],
  [/^(bigint|int8|longinteger)$/, { kind: 'exact', scale: 0, digits: 18 }],
  [/^(numeric|decimal)$/, { kind: 'exact', hasFreeScale: true }],
  [/^(double precision|float8?)$/, { kind: 'float' }],
  [/^(real|float4)$/, { kind: 'float', isSingle: true }],
  [/^bool(ean)?$/, { kind: 'boolean' }],
  [/^date$/, { kind: 'date' }],
  [/^(timestamp|datetime)(tz| with(out)? time zone)?$/, { kind: 'timestamp' }],
  [/^uuid$/, { kind: 'uuid' }],
  [/^jsonb$/, { kind: 'other' }],
  [/^json$/, { kind: 'other', hasNoEquality: true }],
  [/^bytea$/, { kind: 'other', example: '\\x01' }],
  [/^(inet|cidr)$/, { kind: 'other', example: '192.0.2.1' }],
  [/^interval/, { kind: 'other', example: '01:00:00' }],
  [/^time(tz| with(out)? time zone)?$/, { kind: 'other', example: '12:00:00' }],
  [/^(int[48]|num|ts|tstz|date)range$/, { kind: 'other', example: '(,)' }],
];

/** `enums` has each enum's labels by its type's name. */
export function parseType(type: string, enums: Map<string, string[]>): DataType {
  if (type.endsWith('[]')) {
    const { kind, hasNoEquality } = parseType(type.slice(0, -2), enums);
    return { kind: 'nested', hasNoEquality, example: /text|exact|float/.test(kind) ? undefined : '{}' };
  }
  const name = type.toLowerCase();
  const values = enums.get(type) ?? enums.get(name);
  if (values) return { kind: 'enum', values };
  const [, precision, scale = 0] = NUMERIC.exec(name) ?? [];
  if (precision)
    return { kind: 'exact', scale: Math.max(0, Number(scale)), digits: Number(precision) - Number(scale) };
  const bare = name.replace(/ ?\(\d+\)/, '');
  // Any other type may have no `=`, as point and xml, or one that compares areas, as box.
  return (
    TYPES.find(([pattern]) => pattern.test(bare))?.[1] ?? {
      kind: 'other',
      hasNoEquality: true,
      example: null,
    }
  );
}

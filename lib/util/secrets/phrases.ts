// Credentials that are recognised by their place in a command, a statement or an address.
import { isPlaceholder } from './names.js';
import { REDACTED } from './shapes.js';

const QUOTE = String.raw`\\{0,3}['"]`;
/** Between two arguments, on a command line or in a list. */
const GAP = `(?: |${QUOTE}, ?${QUOTE})`;
const OTHERS = String.raw`(?:[^\n]{0,200}?${GAP})??`;
/** The rest of an item in a list of arguments, which may hold spaces. */
const ITEM = String.raw`(?<=, ?${QUOTE}[^\s'"]{0,100})[^\n'"]{1,200}?(?=${QUOTE}[,\])])`;
const ARGUMENT = String.raw`(?:${ITEM}|'[^'\n]{1,200}'|"[^"\n]{1,200}"|[^\s'"]{1,200})`;
const PASSWORD_FLAGS = [
  `sshpass${GAP}-p`,
  `(?:(?:docker|az)${GAP}login|mongo(?:sh|dump|restore|export|import)?|beeline)${GAP}${OTHERS}-p`,
  `(?:sqlcmd|bcp)${GAP}${OTHERS}-P`,
  `redis-cli${GAP}${OTHERS}-a`,
].join('|');
/** Each has a group for what comes before the password, and one for the password. */
const PHRASES = [
  String.raw`(\b(?:IDENTIFIED|identified)\s{1,20}(?:(?:WITH|with) \S{1,40} )?(?:BY|by)\s{1,20}(?:PASSWORD )?(?=['"]))(${ARGUMENT})`,
  String.raw`(\b(?:IDENTIFIED BY|user \S{1,40} identified by) (?!PASSWORD |RANDOM ))([^\s'";]{1,200})`,
  String.raw`(\bcurl${GAP}${OTHERS}(?:-u${GAP}?|--user(?:=|${GAP}))['"]?[^\s:]{0,100}:)(${ITEM}|[^\s'"]{1,200})`,
  String.raw`(\b(?:mysql|mysqldump|mariadb)${GAP}${OTHERS}-p(?!${QUOTE}[,\])]))(${ARGUMENT})`,
  String.raw`(\b(?:${PASSWORD_FLAGS})${GAP})(${ARGUMENT})`,
  String.raw`(\b(?:sqlplus|sqlldr|expdp|impdp)${GAP}(?:-\w{1,20}${GAP}){0,5}(?:userid=)?['"]?\w{1,100}/)("[^"\n]{1,200}"|[^\s'"@\\]{1,200})`,
  // Go's drivers take an address without a scheme.
  String.raw`((?<![\w.:/-])[\w.-]{1,100}:(?!//))([^\s'"]{1,200}?)(?=@(?:(?:tcp|unix)\(|[\w.:-]{1,100}/[\w/]{1,100}\?\w{1,40}=))`,
  String.raw`(\bBearer (?!OAuth|\d+\b))((?=[\w.~+/-]{0,20}\d)[\w.~+/-]{3,200}[\w+/]=*)`,
  String.raw`((?:\bauth=|BasicAuth)\(['"][^\s'"]{1,100}['"], ?(?=['"]))(${ARGUMENT})`,
  String.raw`(\bmachine \S{1,200}\s{1,20}login \S{1,100}\s{1,20}password )(\S{1,200})`,
].map((source) => new RegExp(source, 'g'));

export function redactPhrases(text: string): string {
  return PHRASES.reduce((rest, phrase) => rest.replace(phrase, redactPhrase), text);
}

function redactPhrase(all: string, start: string, argument: string): string {
  const quote = /^['"]/.exec(argument)?.[0] ?? '';
  const value = quote ? argument.slice(1, -1) : argument;
  return isPlaceholder(value) ? all : start + quote + REDACTED + quote;
}

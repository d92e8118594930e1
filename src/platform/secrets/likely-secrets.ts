// A wider net than masking casts, for text that can be refused or left out whole: a memory, or an attribute of a span.
import { type Secrets, spansIn } from './redaction';

/** A sign of a secret, which does not show where it ends. */
const SIGNS: readonly (readonly [kind: string, sign: RegExp])[] = [
  ['a private key', /-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY|PuTTY-User-Key-File-/],
  ['an authorization header', /\bBearer (?=[\w.~+/-]{0,80}\d)[\w.~+/-]{16}|Authorization: Basic [\w+/]{8}/i],
  ['credentials in a URL', /https?:\/\/(?=[a-z]{0,80}\d)[a-z0-9]{24,200}@/i],
];

const PASSWORD = String.raw`(?:(?<!\b1)password|passwd|passphrase|[_.;-]pwd|(?<!first|second|last|single)_pass|密码)`;
const KEY = String.raw`(?:secret|token|(?:api|access|secret)[ _-]?key)`;
/** The label may be quoted or in bold, and so may the value. */
const ASSIGNED = String.raw`["'*\x60]{0,3}[ \t]{0,8}[:=：](?![=>])[ \t*]{0,8}`;
/** In a sentence, in the next cell of a table, or on the next line, as under a heading. */
const BESIDE = String.raw`["'*\x60:]{0,4}(?: is |[ \t]{0,40}\|[ \t]{0,40}|[ \t\r]{0,8}\n[\s*-]{0,16}(?=\S{1,200}[ \t\r]*$))`;
const VALUE = String.raw`["'\x60]?(?<value>[^\s"'\x60]{1,200})`;
/** As in "Password: rotated every month". Any other first word may be the password, with a remark after it. */
const NO_SENTENCE = String.raw`(?!(?:[a-z]{2,20}ed|an?|at|on|only|same|must|should|lives|comes|expires) [a-z]|\p{Script=Han})`;

/** Secrets that only a label gives away: how each is found, and what its value must then look like. */
const LABELLED: readonly (readonly [kind: string, finder: RegExp, looks: RegExp])[] = [
  ['credentials in a URL', finder(String.raw`://[^\s/:@]{0,200}:`, String.raw`(?<value>[^\s/@]{1,200})@`), /./],
  ['a password', finder(String.raw`\bcurl\b.{0,200} (?:-u|--user) ["']?[^\s:]{1,80}:`), /./],
  ['a password', finder(`${PASSWORD}${ASSIGNED}${NO_SENTENCE}`), /./],
  ['a password', finder(`(?:password|passphrase)${BESIDE}|--password `), /^(?=.*\d).{6}/],
  ['a key or a token', finder(`${KEY}${ASSIGNED}`), /^(?![A-Z_]+\b)(?:(?=[\w+/=.-]*\d)[\w+/=.-]{8}|[\w+=-]{20})/],
  ['a key or a token', finder(`${KEY}${BESIDE}|(?:[_?&]|account)key${ASSIGNED}`), /^(?=[a-z+/]*\d)[a-z0-9+/]{20}/i],
];

/** What says where a secret is, what sort it is, or that there is none. */
const NOT_A_VALUE = [
  /^(?:[$<{%*…]|\[redacted|\.\.\.|process\.env|os\.environ|op:\/\/)/,
  // The name of a variable, a path, and a date.
  /^[A-Z][A-Z0-9]*(?:_[A-Z]+\d?)+\W*$/,
  /^(?:~|\.{1,2})\/|^\/?[a-z][a-z0-9_.-]*(?:\/[a-z.][a-z0-9_.-]*)+\W*$/,
  /^\d{4}-\d\d-\d\d\W*$/,
  /^(?:none|null|true|false|required|optional|see|ask|in|is|the|from|stored|set|use|read|kept|not|never)[.,;]*$/i,
  /^(?:1?password|pass|str|string|text|hashed|[bs]crypt|argon2(?:id)?|pbkdf2|sha-?\d+|base64)[.,;)]*$/i,
];

/** Says what kind of secret the text seems to hold and where, and nothing of the secret itself. */
export function secretIn(text: string, known: Secrets): string | undefined {
  const finds = [
    ...spansIn(text, known)
      .filter(({ start, end, mask }) => text.slice(start, end) !== mask)
      .map(({ start }) => ({ kind: 'a secret', at: start })),
    ...SIGNS.map(([kind, sign]) => ({ kind, at: text.search(sign) })),
    ...LABELLED.map(([kind, found, looks]) => ({ kind, at: labelIn(text, found, looks) })),
  ];
  const found = finds.find(({ at }) => at >= 0);
  return found && `${found.kind} on line ${text.slice(0, found.at).split('\n').length}`;
}

/** It only looks ahead at the value, in which the next label may begin. */
function finder(label: string, value = VALUE): RegExp {
  return new RegExp(`(?:${label})(?=${value})`, 'gimu');
}

function labelIn(text: string, found: RegExp, looks: RegExp): number {
  const isSecret = (value: string): boolean => looks.test(value) && !NOT_A_VALUE.some((other) => other.test(value));
  return [...text.matchAll(found)].find(({ groups }) => isSecret(groups?.value ?? ''))?.index ?? -1;
}

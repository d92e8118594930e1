// `.env` files and the like: where they are, and the secrets in them.
import fs from 'node:fs';
import path from 'node:path';
import { LRUCache } from 'lru-cache';
import { tryOrUndefined } from '../../core/errors';
import { absolutePath, foldersDownTo } from '../files/paths';
import { TextFile } from '../files/text-file';
import { isGenerated, isIdentifierName, isLongHex } from './heuristics';
import { maskFor, redacted, type Secret, type Secrets } from './redaction';
import { shapesIn } from './shapes';
import { type NamedValue, secretsAmong } from './variables';

const MAX_WORKSPACES = 256;
/** Folders are taken from the top down. The first look takes in this many. */
const FIRST_FOLDERS = 1000;
/** Each later look takes the topmost again, and as many of the others in turn. */
const FOLDERS_A_LOOK = 100;
const MAX_FOLDERS = 20_000;
/** A folder with more entries is listed only once. */
const MAX_ENTRIES = 5000;
const MAX_FILE_BYTES = 256 * 1024;
/** Each is sought in all output. The oldest go first. */
const MAX_FORMS = 5000;
/** A second change within one step of the file system's clock leaves the same time. */
const CLOCK_STEP_MS = 20;
const INSTALLED =
  /^(?:node_modules|\.git|\.hg|\.?venv|site-packages|__pycache__|vendor|target|\.cache|\.next|\.tox|\.longhaul)$/;

const workspaces = new LRUCache<string, WorkspaceSecrets>({ max: MAX_WORKSPACES });

/** The names in a folder that may be those of secret files, and those of the folders to enter. */
interface SecretsListing {
  readonly files: readonly string[];
  readonly folders: readonly string[];
  readonly isCrowded: boolean;
}

/** By a folder's version and not its path, since a checkout is renamed for each item and each check. */
const listings = new LRUCache<string, SecretsListing>({ maxSize: MAX_FOLDERS, sizeCalculation: () => 1 });

/** The secrets in the files under `root`, and in those of `files` that are secret files, wherever they are. */
export function secretsUnder(root: string, files: readonly string[] = []): Secrets {
  const workspace = workspaces.get(root) ?? new WorkspaceSecrets(root);
  workspaces.set(root, workspace);
  return workspace.look(files);
}

/** The words of a command that may name a secret file. */
export function secretFilesNamedIn(script: string, cwd: string): string[] {
  const words = script.replace(/\$HOME\b|\$\{HOME\}/g, '~').split(/[\s;&|<>()=`"']+/);
  return [...new Set(words)].filter(isSecretFile).map((word) => absolutePath(cwd, word));
}

/** Undefined unless it is a regular file of text, within the size. */
export function smallText(file: string, maxBytes = MAX_FILE_BYTES): string | undefined {
  const stats = statOf(file);
  return stats?.isFile() && stats.size <= maxBytes
    ? tryOrUndefined(() => TextFile.from(file, fs.readFileSync(file))?.shown)
    : undefined;
}

/**
 * Keeps track of the secret files in a folder. It is asked several times a turn, so it looks only at what has changed, and
 * never through the thread pool, where each look would take ten times as long. A value stays a secret when its file has
 * changed or gone.
 */
class WorkspaceSecrets {
  private readonly folders: string[];
  private readonly seen = new Set<string>();
  private readonly files = new Set<string>();
  private readonly crowded = new Set<string>();
  private readonly versions = new Map<string, string>();
  private readonly byForm = new Map<string, Secret>();
  private secrets: Secrets | undefined;
  private next: number | undefined;

  constructor(private readonly root: string) {
    this.folders = [...foldersAbove(root), root];
  }

  look(named: readonly string[]): Secrets {
    const { folders } = this;
    const top = this.next === undefined ? FIRST_FOLDERS : FOLDERS_A_LOOK;
    for (let at = 0; at < Math.min(top, folders.length); at++) this.list(folders[at] ?? '');
    const from = this.next !== undefined && this.next < folders.length ? Math.max(this.next, top) : top;
    for (this.next = from; this.next < Math.min(from + FOLDERS_A_LOOK, folders.length); this.next++)
      this.list(folders[this.next] ?? '');

    for (const file of named) {
      const real = tryOrUndefined(() => fs.realpathSync.native(file));
      if (real !== undefined && (isSecretFile(file) || isSecretFile(real))) this.files.add(real);
    }
    for (const file of this.files) if (this.newVersionOf(file)) this.read(file);
    return (this.secrets ??= [...this.byForm.values()].slice(-MAX_FORMS));
  }

  private list(folder: string): void {
    const version = this.crowded.has(folder) ? undefined : this.newVersionOf(folder);
    if (!version) return;
    const listing = listings.get(version.id) ?? listingOf(folder);
    // Its checkout may have just been renamed, and an empty listing would hide its files under the new name too.
    if (!listing) return void this.versions.delete(folder);
    if (version.isSettled) listings.set(version.id, listing);
    if (listing.isCrowded) this.crowded.add(folder);
    for (const name of listing.files) if (isSecretFile(`${folder}/${name}`)) this.files.add(path.join(folder, name));
    const isAbove = folder.length < this.root.length;
    for (const name of isAbove ? [] : listing.folders) {
      const inner = path.join(folder, name);
      if (this.seen.has(inner) || this.seen.size >= MAX_FOLDERS) continue;
      this.seen.add(inner);
      this.folders.push(inner);
    }
  }

  private read(file: string): void {
    const text = smallText(file);
    if (text === undefined) return;
    const templates = TEMPLATE_NAMES.map((name) => smallText(path.join(path.dirname(file), name)) ?? '');
    const samples = templates.flatMap(assignmentsIn).map(({ value }) => value);
    const real = tryOrUndefined(() => fs.realpathSync.native(file)) ?? file;
    for (const secret of secretsInFile(real, text, samples)) {
      const key = (secret.lead ?? '') + secret.form;
      if (this.byForm.has(key)) continue;
      this.byForm.set(key, secret);
      this.secrets = undefined;
    }
  }

  /** Undefined unless it has changed since the last look. */
  private newVersionOf(file: string): { id: string; isSettled: boolean } | undefined {
    const stats = statOf(file);
    const id = stats && `${stats.dev} ${stats.ino} ${stats.size} ${stats.ctimeMs}`;
    if (!stats || !id || this.versions.get(file) === id) return undefined;
    const isSettled = Math.abs(Date.now() - stats.ctimeMs) > CLOCK_STEP_MS;
    if (isSettled) this.versions.set(file, id);
    return { id, isSettled };
  }
}

function listingOf(folder: string): SecretsListing | undefined {
  const entries = tryOrUndefined(() => fs.readdirSync(folder, { withFileTypes: true }));
  if (!entries) return undefined;
  const names = (holds: (entry: fs.Dirent) => boolean): string[] => entries.filter(holds).map(({ name }) => name);
  return {
    files: names((entry) => !entry.isDirectory() && (SECRET_FILE.test(entry.name) || entry.name === 'settings.json')),
    folders: names((entry) => entry.isDirectory() && !INSTALLED.test(entry.name)),
    isCrowded: entries.length > MAX_ENTRIES,
  };
}

/** Up to the top of the repository, if `root` is inside one. */
function foldersAbove(root: string): string[] {
  const folders = foldersDownTo(root);
  const top = folders.findLastIndex((folder) => statOf(path.join(folder, '.git')));
  return top === -1 ? [] : folders.slice(top, -1);
}

function statOf(file: string): fs.Stats | undefined {
  return tryOrUndefined(() => fs.statSync(file, { throwIfNoEntry: false }));
}

const SECRET_FILE = new RegExp(
  `^(?:${[
    /\.env(?:[._-].*)?|.*\.env|\.envrc(?:\..*)?|\.flaskenv|\.dev\.vars(?:\..*)?/,
    /\.npmrc|\.yarnrc\.yml|\.pypirc|[._]netrc|\.pgpass|\.my\.cnf|\.git-credentials|\.mcp\.json|settings\.local\.json/,
    /(?:.*[._-])?(?:secrets?|credentials)\.(?:json|ya?ml|toml|ini|properties|txt)|\.?(?:secrets|credentials)/,
    /service[-_]?account.*\.json|client_secret.*\.json|(?:gradle|local|keystore)\.properties|.*\.tfvars/,
    /auth\.(?:json|toml)/,
    /.*\.(?:pem|key|p8|ppk)|id_(?:rsa|dsa|ecdsa|ed25519)/,
  ]
    .map(({ source }) => source)
    .join('|')})$`,
  'i',
);
const TEMPLATE = /[._-](?:example|sample|template|tmpl|tpl|dist|schema)(?:[._-]|$)|^(?:example|sample|template)\./i;
const TRANSLATIONS =
  /\/(?:locales?|i18n|lang|translations|messages)\/((?:[^/]+\/){0,2}[^/.][^/]*)\.(?:json|ya?ml|toml|ini|properties|txt)$/;
/** This name is as common for the texts of a login page as for Composer's logins. */
const LOGIN_TEXTS = /\/(?:locales?|i18n|lang|translations)\/(?:[^/]+\/){0,2}auth\.\w+$/;
const LOCALE = /^([a-z]{2}|fil)(?:[-_](?:[A-Za-z]{2}|[A-Z][a-z]{3}|\d{3})){0,2}$/;
/** Made when it is needed, since it loads the locales' data. */
let languages: Intl.DisplayNames | undefined;
/** These also hold labels, and the names of secrets that are kept elsewhere. */
const STRUCTURED = /\.(?:json|ya?ml)$/i;
const LABEL = /^[^\d\n]* [^\d\n]*$/;
const OTHER_NAME = /^(?:[A-Z]+(?:_[A-Z]+)+|\w+,)$/;
const TEMPLATE_NAMES = ['.env.example', '.env.sample', '.env.template', '.env.dist'];

/** A line that has been commented out holds a secret no less. */
const NAME =
  /^[ \t]*(?:[#;]+[ \t]*)?(?:(?:export|set|-)[ \t]+)?(["']?([^\s"'=]{1,200}?)["']?[ \t]*(?:=|:(?=[ \t"']))[ \t]*)/gm;
const QUOTED = /(?:"(?:\\[^]|[^"\\])*"|'[^']*'|`[^`]*`)(?=[ \t,;]*(?:#.*)?$)/my;
const UNQUOTED = /.*/y;
const JSON_FIELD = /("([\w.-]{1,80})":[ \t]*")((?:\\.|[^"\\])*)"/g;
const ESCAPES: Readonly<Record<string, string>> = { n: '\n', r: '\r', t: '\t' };

/** The files that have no names in them, and where each has its passwords. */
const PASSWORDS: readonly (readonly [file: RegExp, password: RegExp])[] = [
  [/netrc$/, /(\bpassword[ \t]+)(\S+)/g],
  [/auth\.json$/, /("[\w.:-]{1,200}"\s*:\s*")(?<="(?:bearer|\w+-oauth|\w+-token)"\s*:\s*\{[^{}]{0,2000})([^"\s]+)/g],
  [/pgpass$/, /^((?:[^:\n]*:){4})(.+)$/gm],
  [/\.key$|(?:secret|credentials)\.txt$/, /^()([\w+/-]{16,}={0,2})$/gm],
];

export function isSecretFile(file: string): boolean {
  const name = path.basename(file);
  if (/(?:^|\/)\.claude\/settings\.json$/.test(file)) return true;
  return SECRET_FILE.test(name) && !TEMPLATE.test(name) && !isTranslation(file);
}

/** A folder such as `messages` may as well be a service, so a locale must be named too. */
function isTranslation(file: string): boolean {
  if (LOGIN_TEXTS.test(file)) return true;
  if (path.basename(file) === 'auth.json' && isLocale(path.basename(path.dirname(file)))) return true;
  const [, below = ''] = TRANSLATIONS.exec(file) ?? [];
  return below.split(/[/.]|[-_](?=secret|credentials)/).some(isLocale);
}

function isLocale(name: string): boolean {
  const [, language] = LOCALE.exec(name) ?? [];
  if (language === undefined) return false;
  languages ??= new Intl.DisplayNames('en', { type: 'language', fallback: 'none' });
  return languages.of(language) !== undefined;
}

/** `samples` are the values of a template beside the file, which is published. A random one may be there by mistake. */
export function secretsInFile(file: string, text: string, samples: readonly string[] = []): Secrets {
  const isStructured = STRUCTURED.test(file);
  const own = [...assignmentsIn(text), ...passwordsIn(file, text)]
    .filter(({ value }) => isGenerated(value) || !(samples.includes(value) || (isStructured && OTHER_NAME.test(value))))
    .map((one) => ({ ...one, mayBeLabel: isStructured && LABEL.test(one.value) }));
  const secrets = secretsAmong(own, ({ name, value }) => isLongHex(value) && !isIdentifierName(name));
  // A program may print one line of a key, by which alone it cannot be known.
  const keyLines = shapesIn(text)
    .filter(({ name, start, end }) => name === 'PRIVATE_KEY' && end - start >= 16)
    .map(({ name, start, end }) => ({ form: text.slice(start, end), mask: maskFor(name) }));
  return [...secrets, ...keyLines].map((secret) => ({ ...secret, file }));
}

/** Programs differ on escapes and comments, so a value is given in each way that one may read it, and as it is written. */
function assignmentsIn(text: string): NamedValue[] {
  const inLines = [...text.matchAll(NAME)].flatMap(({ 0: whole, 1: lead = '', 2: key = '', index }) => {
    // As in `//registry.npmjs.org/:_authToken`.
    const name = key.split(':').at(-1) ?? key;
    QUOTED.lastIndex = UNQUOTED.lastIndex = index + whole.length;
    const [quoted] = QUOTED.exec(text) ?? [];
    if (quoted !== undefined) return readingsOf(name, lead + quoted.charAt(0), quoted.slice(1, -1));
    const [line = ''] = UNQUOTED.exec(text) ?? [];
    const values = [line.replace(/(?:^|\s)#.*/, ''), line.replace(/#.*/, '')].map((value) => value.trim());
    return [...new Set(values)].map((value) => ({ name, value, lead }));
  });
  const inJson = [...text.matchAll(JSON_FIELD)].flatMap(([, lead = '', name = '', value = '']) =>
    readingsOf(name, lead, value),
  );
  return [...inLines, ...inJson];
}

function readingsOf(name: string, lead: string, written: string): NamedValue[] {
  const unescaped = written.replace(/\\(.)/g, (_, char: string) => ESCAPES[char] ?? char);
  return [...new Set([written, unescaped])].map((value) => ({ name, value, lead }));
}

function passwordsIn(file: string, text: string): NamedValue[] {
  const [, pattern] = PASSWORDS.find(([name]) => name.test(file)) ?? [];
  const matches = pattern ? [...text.matchAll(pattern)] : [];
  return matches.map(([, lead = '', value = '']) => ({ name: 'SECRET', value, lead }));
}

// A search shows lines and parts of lines, out of which a secret may not be recognised.

const MAX_SEARCHED_BYTES = 2 * 1024 * 1024;
const MAYBE_KEY_LINE = /[A-Za-z\d+/]{60}|={1,2}$/;
const LINE_NUMBER = /^\d+[:-]/;

/** Takes what ripgrep found in a file, with or without a line number. */
export type MatchMasker = (file: string, found: string) => string;

/** Where a match alone may not tell, it is shown only if the file still has it once the whole is masked. */
export function matchMasker(known: Secrets, showsParts: boolean): MatchMasker {
  let last: { file: string; secrets: Secrets; text: string; masked: string } | undefined;
  return (file, found) => {
    if (last?.file !== file) {
      if (!showsParts && !isSecretFile(file) && !MAYBE_KEY_LINE.test(found)) return redacted(found, known);
      const text = smallText(file, MAX_SEARCHED_BYTES) ?? '';
      const secrets = isSecretFile(file) ? [...known, ...secretsInFile(file, text)] : known;
      last = { file, secrets, text, masked: redacted(text, secrets) };
    }
    const [number = ''] = LINE_NUMBER.exec(found) ?? [];
    const match = found.slice(number.length);
    const shown = redacted(match, last.secrets);
    const isPartOfSecret = shown === match && last.text.includes(match) && !last.masked.includes(match);
    return number + (isPartOfSecret ? maskFor('SECRET') : shown);
  };
}

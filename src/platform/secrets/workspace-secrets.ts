// Keeps track of the secret files in a folder. It is asked several times a turn, so it looks only at what has changed, and
// never through the thread pool, where each look would take ten times as long.
import fs from 'node:fs';
import path from 'node:path';
import { LRUCache } from 'lru-cache';
import { absolutePath, foldersDownTo } from '../files/paths';
import { TextFile } from '../files/text-file';
import type { Secret, Secrets } from './redaction';
import { assignmentsIn, isSecretFile, secretsInFile, TEMPLATE_NAMES } from './secret-file';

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
    ? attempt(() => TextFile.from(file, fs.readFileSync(file))?.shown)
    : undefined;
}

/** A value stays a secret when its file has changed or gone. */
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
      const real = attempt(() => fs.realpathSync.native(file));
      if (real !== undefined && (isSecretFile(file) || isSecretFile(real))) this.files.add(real);
    }
    for (const file of this.files) if (this.hasChanged(file)) this.read(file);
    return (this.secrets ??= [...this.byForm.values()].slice(-MAX_FORMS));
  }

  private list(folder: string): void {
    if (this.crowded.has(folder) || !this.hasChanged(folder)) return;
    const entries = attempt(() => fs.readdirSync(folder, { withFileTypes: true })) ?? [];
    if (entries.length > MAX_ENTRIES) this.crowded.add(folder);
    const isAbove = folder.length < this.root.length;
    for (const entry of entries) {
      if (!entry.isDirectory()) {
        if (isSecretFile(`${folder}/${entry.name}`)) this.files.add(path.join(folder, entry.name));
        continue;
      }
      const inner = path.join(folder, entry.name);
      if (isAbove || INSTALLED.test(entry.name) || this.seen.has(inner) || this.seen.size >= MAX_FOLDERS) continue;
      this.seen.add(inner);
      this.folders.push(inner);
    }
  }

  private read(file: string): void {
    const text = smallText(file);
    if (text === undefined) return;
    const samples = TEMPLATE_NAMES.flatMap((name) =>
      assignmentsIn(smallText(path.join(path.dirname(file), name)) ?? ''),
    );
    const real = attempt(() => fs.realpathSync.native(file)) ?? file;
    for (const secret of secretsInFile(
      real,
      text,
      samples.map(({ value }) => value),
    )) {
      const key = (secret.lead ?? '') + secret.form;
      if (this.byForm.has(key)) continue;
      this.byForm.set(key, secret);
      this.secrets = undefined;
    }
  }

  private hasChanged(file: string): boolean {
    const stats = statOf(file);
    if (!stats) return false;
    const version = `${stats.ino} ${stats.size} ${stats.ctimeMs}`;
    if (this.versions.get(file) === version) return false;
    if (Math.abs(Date.now() - stats.ctimeMs) > CLOCK_STEP_MS) this.versions.set(file, version);
    return true;
  }
}

/** Up to the top of the repository, if `root` is inside one. */
function foldersAbove(root: string): string[] {
  const folders = foldersDownTo(root);
  const top = folders.findLastIndex((folder) => statOf(path.join(folder, '.git')));
  return top === -1 ? [] : folders.slice(top, -1);
}

function statOf(file: string): fs.Stats | undefined {
  return attempt(() => fs.statSync(file, { throwIfNoEntry: false }));
}

/** What cannot be read here cannot be read by a tool either. */
function attempt<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}

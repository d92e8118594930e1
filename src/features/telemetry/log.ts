import fs from 'node:fs/promises';
import path from 'node:path';
import type { Writable } from 'node:stream';
import { ignoring } from '../../core/errors';
import { identify } from '../../platform/processes/process-table';

export function logLine(level: string, message: string, fields: object = {}, time = new Date()): string {
  return `${JSON.stringify({ time, level, message, pid: process.pid, ...fields })}\n`;
}

/** A line of a log, as a person would read it. One that is not Longhaul's stays as it is. */
export function readableLogLine(line: string): string {
  try {
    const { message = line, error } = JSON.parse(line) as { message?: string; error?: { message?: string } };
    return [message, error?.message].filter(Boolean).join(': ');
  } catch {
    return line;
  }
}

const ROTATION = { size: '5M', rotate: 2 } as const;
/** Of workers that have ended. */
const KEPT_FILES = 10;
const NAME = /^worker-(\d+)\.jsonl/;

/** A file for this process alone: two workers that rotated one file would lose each other's lines. */
export async function openLogFile(home: string): Promise<Writable> {
  const folder = path.join(home, 'logs');
  await fs.mkdir(folder, { recursive: true, mode: 0o700 });
  await prune(folder);
  const name = `worker-${process.pid}.jsonl`;
  // The command line uses this file for its lines, and needs no rotation.
  const { createStream } = await import('rotating-file-stream');
  return createStream((count) => (count ? `${name}.${String(count)}` : name), {
    ...ROTATION,
    path: folder,
    mode: 0o600,
  });
}

async function prune(folder: string): Promise<void> {
  const left: { file: string; at: number }[] = [];
  for (const name of await fs.readdir(folder)) {
    const [pid, file] = [NAME.exec(name)?.[1], path.join(folder, name)];
    if (!pid || (await identify(Number(pid)))) continue;
    left.push({ file, at: (await fs.stat(file).catch(ignoring('ENOENT')))?.mtimeMs ?? 0 });
  }
  for (const { file } of left.sort((a, b) => b.at - a.at).slice(KEPT_FILES)) await fs.rm(file, { force: true });
}

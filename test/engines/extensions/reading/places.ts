import fs from 'node:fs';
import path from 'node:path';
import type { ConfigLocations } from '../../../../src/engines/extensions/definitions';
import { scratch } from '../../../support/scratch';

/** A machine with `managed/`, `home/` and a trusted workspace, `work/app/`. */
export function machine(files: Record<string, string | Buffer>, more: Partial<ConfigLocations> = {}) {
  const disk = scratch(files);
  const places: ConfigLocations = {
    root: disk.path('work/app'),
    userHome: disk.path('home'),
    managedFolder: disk.path('managed'),
    isTrusted: true,
    isBare: false,
    ...more,
  };
  fs.mkdirSync(places.root, { recursive: true });
  function link(name: string, target: string) {
    fs.mkdirSync(path.dirname(disk.path(name)), { recursive: true });
    fs.symlinkSync(disk.path(target), disk.path(name));
  }
  return { ...disk, places, link };
}

export const markdown = (frontmatter: string, body = 'Body.') => `---\n${frontmatter}\n---\n${body}\n`;

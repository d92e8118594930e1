import fs from 'node:fs';
import path from 'node:path';
import type { Rig } from '../support/rig/rig';

/** A workflow's history as the server has it, with the bytes of its payloads as text. */
export async function historyText({ temporal }: Rig, workflowId: string) {
  const { history } = await temporal.workflowService.getWorkflowExecutionHistory({
    namespace: 'default',
    execution: { workflowId },
  });
  const textOf = (value: unknown): string => {
    if (value instanceof Uint8Array || ArrayBuffer.isView(value)) return Buffer.from(value as Uint8Array).toString();
    return typeof value === 'object' && value ? Object.values(value).map(textOf).join(' ') : String(value);
  };
  return textOf(history);
}

/** Every file of the home, and what the worker has logged. */
export function storedText({ home, worker }: Pick<Rig, 'home' | 'worker'>) {
  const files = fs.readdirSync(home, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
  const read = (file: string) => (fs.existsSync(file) ? fs.readFileSync(file, 'utf8') : '');
  return [worker.output.stderr, ...files.map((entry) => read(path.join(entry.parentPath, entry.name)))].join('\n');
}

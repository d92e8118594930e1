import path from 'node:path';
import { Attempts } from './attempts';
import { CheckpointLog } from './checkpoint-log';
import { digest } from './digest';
import { EventLog } from './event-log';
import { Journal } from './journal';
import { Latest } from './latest';
import { Outputs } from './outputs';
import { FileRecords } from './records';
import { Transcript } from './transcript';

/** Everything that is kept of one session, in one folder under LONGHAUL_HOME. */
export class SessionStore {
  readonly folder: string;
  readonly journalFolder: string;
  readonly transcript: Transcript;
  readonly journal: Journal;
  /** What each request to the model cost, whether or not it gave an answer. */
  readonly attempts: Attempts;
  readonly checkpoints: CheckpointLog;
  readonly latest: Latest;
  readonly outputs: Outputs;
  readonly events: EventLog;

  constructor(home: string, sessionId: string) {
    this.folder = path.join(home, 'sessions', folderName(sessionId));
    this.journalFolder = path.join(this.folder, 'journal');
    this.transcript = new Transcript(new FileRecords(path.join(this.folder, 'transcript')));
    this.journal = new Journal(new FileRecords(this.journalFolder));
    this.attempts = new Attempts(new FileRecords(path.join(this.folder, 'attempts')));
    this.checkpoints = new CheckpointLog(new FileRecords(path.join(this.folder, 'checkpoints')));
    this.latest = new Latest(path.join(this.folder, 'head'));
    this.outputs = new Outputs(path.join(this.folder, 'outputs'));
    this.events = new EventLog(path.join(this.folder, 'events.jsonl'), sessionId);
  }
}

/** A session id is any text. One that is not a safe name on every file system gets a digest to keep it apart. */
function folderName(sessionId: string): string {
  const plain = sessionId.toLowerCase().replace(/[^a-z0-9_-]/g, '_');
  return /^[a-z0-9_-]{1,80}$/.test(sessionId) ? plain : `${plain.slice(0, 40)}.${digest(sessionId)}`;
}

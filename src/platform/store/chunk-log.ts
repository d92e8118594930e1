export { ChunkLog } from './append-log';

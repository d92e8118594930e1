export { OwnerSeal, recordEarlierPayloads, scheduledAs } from './codecs';

package spec

// LogLine is a line of one rank's log, without terminal codes. Of a line that redraws itself, it is the last drawing that matched.
type LogLine struct {
	Rank   int    `json:"rank"`
	Number int    `json:"number" doc:"From 1, among the lines of the rank that the server holds."`
	Text   string `json:"text"`
}

// LogLineList is the first lines that match a search.
type LogLineList struct {
	Lines []LogLine `json:"lines"`
	More  bool      `json:"more" doc:"Whether further lines match."`
	Gap   bool      `json:"gap" doc:"Whether the search passed output that was dropped, after which numbers are lower than the rank's own."`
}

// LogSearch says how far a search has come.
type LogSearch struct {
	SearchedBytes int64        `json:"searched_bytes"`
	Fraction      float64      `json:"fraction" doc:"An estimate of the part of the log that has been searched, from 0 to 1."`
	Found         *LogLineList `json:"found,omitempty" doc:"All that has been found so far. Absent if that is as in the report before."`
	Done          bool         `json:"done" doc:"Set in the last report."`
}

// LogChunk is a stretch of what one rank wrote. It may end in the middle of a line.
type LogChunk struct {
	Attempt int    `json:"attempt"`
	Rank    int    `json:"rank"`
	Offset  int64  `json:"offset" doc:"Where it starts in the rank's output. Beyond the end of the chunk before, it marks a gap."`
	Size    int    `json:"size" doc:"Its length in bytes."`
	Text    string `json:"text" doc:"Its bytes, with any that are not UTF-8 replaced."`
	Gap     string `json:"gap,omitempty" doc:"If bytes are missing just before it, why. It means nothing where none are."`
	// WorldRank is set only in a stream that was asked for one.
	WorldRank *int `json:"world_rank,omitempty" doc:"Set if text has been cut to this world rank's lines. The offset then shows no gaps."`
}

// LogChunkList is the end of a run's log, oldest first.
type LogChunkList struct {
	Chunks []LogChunk `json:"chunks"`
	Next   string     `json:"next" doc:"The until parameter that gives the chunks before these; empty at the start of the log."`
	Cursor string     `json:"cursor" doc:"Where the run's stream takes over from this answer."`
}

// NoWorldRankAdvice explains output in which no world rank's lines can be told apart.
const NoWorldRankAdvice = "no line starts with a world rank, as PyTorch's [rank3]: does; " +
	"read a whole process with rank, or label the lines with srun --label or mpirun --tag-output"

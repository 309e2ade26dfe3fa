package standin;

import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;

/** The harm that text_embedding does to the rest of a document, at its worst over versions 2.19 to 3.5. */
class Rebuilding {
    static void apply(Map<String, Object> document) {
        Map<String, Object> rebuilt = object(document, false);
        document.clear();
        document.putAll(rebuilt);
    }

    /** Dotted keys become objects, which a plain key then replaces. In a list, an object keeps one key. */
    @SuppressWarnings("unchecked")
    private static Map<String, Object> object(Map<String, Object> given, boolean inList) {
        Map<String, Object> result = new HashMap<>();
        for (Map.Entry<String, Object> entry : new TreeMap<>(given).descendingMap().entrySet()) {
            String[] path = entry.getKey().split("\\.", -1);
            Map<String, Object> parent = result;
            for (int depth = 0; depth < path.length; depth++) {
                if (path[depth].isBlank()) {
                    throw new IllegalArgumentException("Field name '" + entry.getKey() + "' is empty or has a stray dot");
                }
                if (depth + 1 < path.length) {
                    parent = (Map<String, Object>) parent.computeIfAbsent(path[depth], key -> new HashMap<>());
                }
            }
            parent.put(path[path.length - 1], value(entry.getValue(), false));
            if (inList) {
                break;
            }
        }
        return result;
    }

    /** A list directly inside a list is reversed. */
    @SuppressWarnings("unchecked")
    private static Object value(Object given, boolean inList) {
        if (given instanceof List<?> items) {
            List<Object> result = new ArrayList<>();
            items.forEach(item -> result.add(value(item, true)));
            if (inList) {
                Collections.reverse(result);
            }
            return result;
        }
        return given instanceof Map<?, ?> map ? object((Map<String, Object>) map, inList) : given;
    }
}

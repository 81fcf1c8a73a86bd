"""Write the same boxes as each annotation tool does. `frames` maps a file's name to (size, [(label, box)])."""

import json
from xml.sax.saxutils import escape, quoteattr


def classes_of(frames):
    return sorted({label for _, boxes in frames.values() for label, _ in boxes})


def sized(box):
    return [box[0], box[1], box[2] - box[0], box[3] - box[1]]


def shares(box, size, whole=1):
    return [whole * value / side for value, side in zip(box, size * 2, strict=True)]


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")
    return path


def coco(folder, frames):
    classes = classes_of(frames)
    document = {"categories": [{"id": n + 1, "name": name} for n, name in enumerate(classes)]}
    document |= {"images": [], "annotations": []}
    for number, (name, (size, boxes)) in enumerate(frames.items()):
        document["images"].append({"id": number, "file_name": name, "width": size[0], "height": size[1]})
        for label, box in boxes:
            entry = {"image_id": number, "category_id": classes.index(label) + 1, "bbox": sized(box), "iscrowd": 0}
            document["annotations"].append(entry | {"id": len(document["annotations"]) + 1})
    return write(folder / "annotations" / "instances_default.json", document)


def voc(folder, frames, place="Annotations"):
    for name, (size, boxes) in frames.items():
        text = f"<filename>stale.jpg</filename><size><width>{size[0]}</width><height>{size[1]}</height></size>"
        for label, box in boxes:
            corners = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>".format(*box)
            text += f"<object><name>{escape(label)}</name><bndbox>{corners}</bndbox></object>"
        write((folder / place / name).with_suffix(".xml"), f"<annotation>{text}</annotation>")
    return folder / place


def voc_beside(folder, frames):
    return voc(folder, frames, "images")


def yolo(folder, frames):
    classes = classes_of(frames)
    for name, (size, boxes) in frames.items():
        lines = ""
        for label, box in boxes:
            x, y, width, height = sized(shares(box, size))
            lines += f"{classes.index(label)} {x + width / 2:.6f} {y + height / 2:.6f} {width:.6f} {height:.6f}\r\n"
        write((folder / "labels" / name).with_suffix(".txt"), lines)
    write(folder / "classes.txt", "\n".join(classes))
    return folder / "labels"


def labelme(folder, frames):
    for name, (size, boxes) in frames.items():
        # A rectangle is stored as it was dragged, which may be from the bottom right.
        shapes = [{"label": label, "points": [box[2:], box[:2]], "shape_type": "rectangle"} for label, box in boxes]
        document = {"shapes": shapes, "imagePath": f"..\\images\\{name}", "imageWidth": size[0], "imageHeight": size[1]}
        write((folder / "images" / name).with_suffix(".json"), document)
    return folder / "images"


def cvat(folder, frames):
    text = ""
    for name, (size, boxes) in frames.items():
        text += f'<image name={quoteattr(name)} width="{size[0]}" height="{size[1]}">'
        for label, box in boxes:
            text += '<box label={} xtl="{}" ytl="{}" xbr="{}" ybr="{}"></box>'.format(quoteattr(label), *box)
        text += "</image>"
    return write(folder / "annotations.xml", f'<?xml version="1.0"?>\n<annotations>{text}</annotations>')


def label_studio(folder, frames):
    tasks = [{"data": {"image": "/data/upload/1/0123abcd-skipped.jpg"}, "annotations": []}]
    for name, (size, boxes) in frames.items():
        results = []
        for label, box in boxes:
            value = dict(zip(("x", "y", "width", "height"), sized(shares(box, size, 100)), strict=True))
            result = {"type": "rectanglelabels", "original_width": size[0], "original_height": size[1]}
            results.append(result | {"id": str(len(results)), "value": value | {"rectanglelabels": [label]}})
        tasks.append({"data": {"image": f"/data/upload/1/0123abcd-{name}"}, "annotations": [{"result": results}]})
    return write(folder / "project-1.json", tasks)


def megadetector(folder, frames):
    classes, images = classes_of(frames), [{"file": "images/broken.jpg", "failure": "Failure image access"}]
    for name, (size, boxes) in frames.items():
        found = [{"category": "0", "conf": 0.01, "bbox": [0.1, 0.1, 0.2, 0.2]}]
        for label, box in boxes:
            found.append({"category": str(classes.index(label)), "conf": 0.9, "bbox": sized(shares(box, size))})
        images.append({"file": f"images/{name}", "detections": found})
    return write(folder / "md.json", {"images": images, "detection_categories": dict(enumerate(classes))})


def table(folder, frames):
    lines = ["filename;width;height;class;xmin;ymin;xmax;ymax"]
    for name, (size, boxes) in frames.items():
        for label, box in boxes or [("", [""] * 4)]:
            lines.append(";".join(map(str, [name, *size, label, *(str(value).replace(".", ",") for value in box)])))
    return write(folder / "boxes.csv", "\ufeff" + "\n".join(lines))


WRITERS = (coco, voc, voc_beside, yolo, labelme, cvat, label_studio, megadetector, table)
